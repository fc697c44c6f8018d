/* A monitor, whose neighbours send any notes while its rank makes calls and waits in them. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/digest.h"
#include "control/watch.h"
#include "stage.h"

enum { PEERS = 2, RANKS = PEERS + 1, JOB = 1 };

static const struct call CALL = {.count = 8, .collective = COLLECTIVE_ALL_REDUCE};

static struct monitor *monitor;
static void *(*watch)(void *);
static int neighbours[PEERS];
static uint32_t calls;
static struct vigil vigil;

#pragma GCC diagnostic ignored "-Wunused-parameter"

/* The target runs the monitor's thread itself, and no other part of the rank. */
WRAP(ncclResult_t, thread_start, pthread_t *thread, const char *name, void *(*body)(void *),
     void *context) {
  watch = body;
  return ncclSuccess;
}

WRAP(void, desk_hold, void) {}

WRAP(void, porter_serve, struct porter *porter, enum errand errand, errand_handler *handler,
     void *context) {}

static struct signature latest_call(void) {
  return signature_for_slot(signature_of(&CALL, PROTOCOL_LL), calls, 0);
}

static void tell(int neighbour) {
  struct note note = {.kind = stage_pick(16), .text = "a text\n  of\n  three lines"};
  note.text_bytes = (uint32_t)strlen(note.text);
  if (note.kind == NOTE_WAITING) note.waiting_in = latest_call();
  if (note.kind == NOTE_FINDING && stage_pick(2)) tally_add(&note.finding.tally, latest_call(), 1);
  if (note.kind == NOTE_WALK)
    note.walk =
        (struct walk){.is_fatal = stage_pick(2) != 0, .is_proven = 1, .call = latest_call()};
  /* A walk of the monitor's own, that has come round. */
  if (note.kind == NOTE_WALK && stage_pick(2))
    note.walk.origin = digest_add(JOB, &monitor->setup.rank, sizeof monitor->setup.rank);
  stage_send(neighbour, &note, offsetof(struct note, text) + note.text_bytes);
}

/* The neighbour passes a note of the monitor's back, as happens in a cycle. */
static void echo(int neighbour) {
  struct line line = {.fd = neighbour};
  struct note *note = note_receive(&line);
  if (note) stage_send(neighbour, note, offsetof(struct note, text) + note->text_bytes);
}

static void start_call(struct status *status) {
  status->finished = calls++;
  vigil = (struct vigil){0};
  record_collective(&status->record, latest_call(), calls, 1, calls << 2 | TICKET_OF_HOST);
}

static void turn(void) {
  struct status *status = monitor->setup.status;
  uint32_t peer = stage_pick(PEERS);
  monitor->stops = stage_is_spent();
  switch (stage_pick(16)) {
    case 0: start_call(status); break;
    case 1: shutdown(neighbours[peer], SHUT_RDWR); break;
    case 2: stage_pass_time(); break;
    case 3: echo(neighbours[peer]); break;
    case 4: stage_wait(50 * MILLISECOND); break;
    case 5: stage_wait(250 * MILLISECOND); break;
    default: tell(neighbours[peer]);
  }
  if (calls % 2) status_note_wait(status, 0, 0, &vigil);
}

static void run(const struct monitor_setup *setup) {
  calls = 0;
  REQUIRE(monitor_start(&monitor, setup) == ncclSuccess);
  watch(monitor);
  monitor->stops = monitor->has_thread = false;
  monitor_stop(monitor, DEPARTURE_DESTROYED);
  stage_check_result(monitor_result(monitor));
  stage_check_text(error_last());
  monitor_free(monitor);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  stage_begin(data, size, turn);
  static struct journal journal = {.lock = PTHREAD_MUTEX_INITIALIZER};
  struct profile profiles[RANKS] = {0};
  struct plan plan = {.ranks = RANKS, .channels = 1, .shape = link_shape_of(64, 64)};
  size_t inbox = plan.shape.channel_stride;
  char *memory = aligned_alloc(LINK_ALIGNMENT, status_bytes(RANKS) + 2 * inbox);
  memset(memory, 0, status_bytes(RANKS) + 2 * inbox);
  struct link_ends ends = {memory + status_bytes(RANKS), memory + status_bytes(RANKS) + inbox};
  struct connection connections[PEERS];
  int controls[PEERS];
  for (int peer = 0; peer < PEERS; peer++) {
    connections[peer] = (struct connection){&SHM_TRANSPORT, &plan, .proxy_ends = ends};
    stage_pair(&controls[peer], &neighbours[peer]);
  }
  struct settings settings = {.timeout = stage_pick(2) ? SECOND : NEVER, .grace = -1};
  run(&(struct monitor_setup){.settings = &settings,
                              .job_id = JOB,
                              .plan = &plan,
                              .status = (struct status *)memory,
                              .journal = &journal,
                              .ranks = RANKS,
                              .rounds = 1 + stage_pick(2),
                              .profiles = profiles,
                              .peers = &(struct peer_list){PEERS, {1, 2}},
                              .controls = controls,
                              .connections = connections});
  for (int peer = 0; peer < PEERS; peer++) {
    close(controls[peer]);
    close(neighbours[peer]);
  }
  free(memory);
  return 0;
}
