#include "status/live.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "command.h"
#include "control/clerk.h"
#include "control/desk.h"
#include "control/snapshot.h"
#include "os/descriptor.h"
#include "stored.h"
#include "terminal.h"

/* Ranks on this host answer sooner than this, unless they are stopped. */
#define HEAD_START (200 * MILLISECOND)

/* So many silent ranks tell enough, and each takes time. */
enum { AT_ONCE = CLERK_MOST_AT_ONCE / 2, MOST_SILENCES = 4 * AT_ONCE };

struct way {
  union address desk;
  int pid;
  struct desk_request request;
};

/* How to reach a communicator's ranks, and how far the asking has come. */
struct lead {
  struct way way;
  int next_rank;
};

struct question {
  int fd; /* -1 while it is free */
  struct way way;
  struct seat *seat; /* NULL for a desk's own process */
  int64_t deadline;
  size_t length;
  char *answer;
};

struct gathering {
  struct picture *picture;
  int patience_ms;
  struct way *desks;
  size_t desk_count;
  size_t next_desk;
  struct lead *leads; /* one for each of the picture's communicators */
  size_t lead_count;
  int silences;
  struct mutes mutes;
  struct question questions[AT_ONCE];
};

static void add_desk(struct gathering *gathering, const char *name, int wanted) {
  struct way way = {.desk.local.family = AF_UNIX};
  char digits[9] = "";
  if (strcspn(name, "\n") != ADDRESS_NAME_BYTES - 1) return;
  memcpy(way.desk.local.name + 1, name, ADDRESS_NAME_BYTES - 1);
  memcpy(digits, name + strlen(DESK_PREFIX), sizeof digits - 1);
  way.pid = (int)strtol(digits, NULL, 16);
  if (wanted && way.pid != wanted) return;
  /* A desk's connections are listed under its name too. */
  for (size_t i = 0; i < gathering->desk_count; i++) {
    if (address_equals(&gathering->desks[i].desk, &way.desk)) return;
  }
  gathering->desks = command_grow(gathering->desks, gathering->desk_count, sizeof way);
  gathering->desks[gathering->desk_count++] = way;
}

static void find_desks(struct gathering *gathering, int pid) {
  FILE *sockets = fopen("/proc/net/unix", "re");
  if (!sockets) command_fail(EXIT_UNABLE, "cannot read /proc/net/unix: %s", strerror(errno));
  for (char line[512]; fgets(line, sizeof line, sockets);) {
    const char *name = strstr(line, " @" DESK_PREFIX);
    if (name) add_desk(gathering, name + 2, pid);
  }
  fclose(sockets);
}

/* Another user's socket may bear any name, and is neither asked nor believed. */
static void ask(struct gathering *gathering, struct question *question) {
  struct desk_request *request = &question->way.request;
  int64_t patience = gathering->patience_ms * MILLISECOND;
  request->magic = DESK_MAGIC;
  request->patience_ms = (uint32_t)gathering->patience_ms;
  question->deadline = clock_now() + patience + (question->seat ? patience / 2 : 0);
  question->length = 0;
  if (!question->answer) question->answer = command_allocate(SNAPSHOT_BYTES + 1, 1);
  if (socket_open(&question->way.desk, &question->fd) != ncclSuccess ||
      socket_begin_connect(question->fd, &question->way.desk) != 0 || !desk_trusts(question->fd) ||
      socket_offer(question->fd, request, sizeof *request) != 0)
    descriptor_close(&question->fd);
}

/* The largest communicator first, since its processes answer for most of the others too. */
static bool choose_rank(struct gathering *gathering, struct question *question) {
  struct communicator *largest = NULL;
  struct lead *chosen = NULL;
  for (size_t i = 0; i < gathering->lead_count; i++) {
    struct communicator *each = gathering->picture->communicators[i];
    struct lead *lead = &gathering->leads[i];
    while (lead->next_rank < each->size && each->seats[lead->next_rank].state != SEAT_UNKNOWN)
      lead->next_rank++;
    if (lead->next_rank == each->size || each->is_forming ||
        lead->way.request.hop_count == DESK_MOST_HOPS || (largest && each->size <= largest->size))
      continue;
    largest = each;
    chosen = lead;
  }
  if (!largest || gathering->silences >= MOST_SILENCES) return false;
  question->way = chosen->way;
  question->seat = &largest->seats[chosen->next_rank];
  question->way.request.hops[question->way.request.hop_count++] =
      (struct desk_hop){strtoull(largest->id, NULL, 16), (uint64_t)chosen->next_rank++};
  return true;
}

static bool choose(struct gathering *gathering, struct question *question, bool goes_further) {
  if (gathering->next_desk == gathering->desk_count)
    return goes_further && choose_rank(gathering, question);
  question->way = gathering->desks[gathering->next_desk++];
  question->seat = NULL;
  return true;
}

static void take_snapshot(struct gathering *gathering, const struct question *question,
                          json_t *snapshot) {
  const char *trouble = picture_add(gathering->picture, snapshot);
  if (trouble) {
    terminal_print(stderr, STYLE_PLAIN, "lockstep: cannot use an answer from pid %d: %s\n",
                   question->way.pid, trouble);
  }
  while (gathering->lead_count < gathering->picture->count) {
    gathering->leads = command_grow(gathering->leads, gathering->lead_count, sizeof(struct lead));
    gathering->leads[gathering->lead_count++] = (struct lead){question->way, 0};
  }
  if (question->seat && !trouble)
    picture_note_absence(question->seat, SEAT_GONE, NULL, "ended its communicator");
}

static void conclude(struct gathering *gathering, struct question *question, bool is_late) {
  descriptor_close(&question->fd);
  question->answer[question->length] = '\0';
  json_t *answer = stored_parse(question->answer);
  const char *why = json_text_at(answer, "unreachable");
  bool is_unreachable = json_object_get(answer, "unreachable");
  if (answer && !is_unreachable) {
    take_snapshot(gathering, question, answer);
  } else if (question->seat && (is_unreachable || is_late)) {
    gathering->silences += !why[0];
    picture_note_absence(question->seat, SEAT_SILENT, answer, why);
  } else if (is_late) {
    struct mutes *mutes = &gathering->mutes;
    mutes->pids = command_grow(mutes->pids, mutes->count, sizeof *mutes->pids);
    mutes->pids[mutes->count++] = question->way.pid;
  }
  json_decref(answer);
}

static void listen_to(struct gathering *gathering, struct question *question) {
  size_t before = question->length;
  bool is_open =
      socket_receive_ready(question->fd, question->answer, SNAPSHOT_BYTES, &question->length);
  bool is_late = is_open && question->length == before && clock_now() >= question->deadline;
  if (!is_open || is_late) conclude(gathering, question, is_late);
}

/* Says whether any question is open. */
static bool ask_all(struct gathering *gathering, bool goes_further) {
  struct pollfd events[AT_ONCE];
  bool is_any_open = false;
  for (int i = 0; i < AT_ONCE; i++) {
    struct question *question = &gathering->questions[i];
    while (question->fd < 0 && choose(gathering, question, goes_further)) ask(gathering, question);
    events[i] = (struct pollfd){.fd = question->fd, .events = POLLIN};
    is_any_open |= question->fd >= 0;
  }
  if (is_any_open) poll(events, AT_ONCE, 50);
  for (int i = 0; i < AT_ONCE; i++) {
    if (gathering->questions[i].fd >= 0) listen_to(gathering, &gathering->questions[i]);
  }
  return is_any_open;
}

struct mutes live_gather(struct picture *picture, int pid, int patience_ms) {
  struct gathering gathering = {.picture = picture, .patience_ms = patience_ms};
  for (int i = 0; i < AT_ONCE; i++) gathering.questions[i].fd = -1;
  find_desks(&gathering, pid);
  for (int64_t until = clock_now() + HEAD_START; clock_now() < until && ask_all(&gathering, false);)
    continue;
  while (ask_all(&gathering, true)) continue;
  for (int i = 0; i < AT_ONCE; i++) free(gathering.questions[i].answer);
  free(gathering.desks);
  free(gathering.leads);
  return gathering.mutes;
}
