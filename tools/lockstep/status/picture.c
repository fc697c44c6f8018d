#include "status/picture.h"

#include <stdlib.h>
#include <string.h>

#include "base/kinds.h"
#include "command.h"
#include "control/snapshot.h"
#include "json.h"
#include "stored.h"

enum { MOST_SEATS = 1 << 23 };

const char *const SEAT_STATE_NAMES[SEAT_STATES] = {
    "unknown", "silent", "gone", "meeting", "connecting", "idle", "running", "waiting", "failed"};

static const char DAMAGED[] = "it is damaged";

static enum seat_state state_of(const json_t *rank) {
  enum seat_state state = SEAT_STATES - 1;
  while (state > 0 && strcmp(SEAT_STATE_NAMES[state], json_text_at(rank, "state")) != 0) state--;
  return state;
}

static void join_process(struct picture *picture, struct seat *seat) {
  const char *process = json_text_at(seat->data, "process");
  size_t count = json_object_size(picture->processes);
  size_t number = kin_number(picture->processes, process);
  if (number == count) {
    picture->first_seats = command_grow(picture->first_seats, count, sizeof(struct seat *));
    picture->first_seats[number] = seat->sibling = seat;
  } else {
    seat->sibling = picture->first_seats[number]->sibling;
    picture->first_seats[number]->sibling = seat;
  }
  kin_join(&picture->kin, seat->communicator->id, process);
}

static const char *add_rank(struct picture *picture, struct communicator *communicator,
                            json_t *data) {
  int64_t rank = stored_number(data, "rank");
  if (!json_is_object(data) || rank < 0 || rank >= communicator->size) return DAMAGED;
  struct seat *seat = &communicator->seats[rank];
  if (seat_has_snapshot(seat)) return NULL;
  seat->data = data;
  seat->state = state_of(data);
  stored_name(data, "host");
  communicator->is_forming |= seat->state == SEAT_MEETING || seat->state == SEAT_CONNECTING;
  if (seat_has_snapshot(seat)) join_process(picture, seat);
  return NULL;
}

static struct communicator *find_or_add(struct picture *picture, json_t *data, json_t *job) {
  const char *id = stored_name(data, "id");
  int64_t size = stored_number(data, "size");
  if (size < 1 || size > MAX_RANKS || picture->seat_count > MOST_SEATS) return NULL;
  size_t number = kin_number(picture->catalog, id);
  if (number < picture->count) return picture->communicators[number];
  struct communicator *made =
      command_allocate(1, sizeof *made + (size_t)size * sizeof(struct seat));
  *made = (struct communicator){
      .data = data, .origin = job, .id = id, .name = stored_name(data, "name"), .size = (int)size};
  made->kept = picture->kept;
  for (int rank = 0; rank < size; rank++) made->seats[rank].communicator = made;
  picture->seat_count += (size_t)size;
  picture->communicators =
      command_grow(picture->communicators, picture->count, sizeof(struct communicator *));
  return picture->communicators[picture->count++] = made;
}

static const char *add_job(struct picture *picture, json_t *job) {
  FOR_EACH_ITEM (data, json_object_get(job, "communicators")) {
    struct communicator *communicator = find_or_add(picture, data, job);
    if (!communicator) return DAMAGED;
    FOR_EACH_ITEM (rank, json_object_get(data, "ranks")) {
      if (add_rank(picture, communicator, rank)) return DAMAGED;
    }
  }
  return NULL;
}

const char *picture_add(struct picture *picture, json_t *document) {
  if (!picture->kept) picture->kept = json_array();
  json_array_append(picture->kept, document);
  int64_t format = stored_number(document, "lockstep_status");
  if (format < 1) return "it is not a whole report of Lockstep's";
  if (format > SNAPSHOT_FORMAT) return "a later release of Lockstep wrote it; use that release";
  if (!picture->catalog) {
    picture->catalog = json_object();
    picture->processes = json_object();
  }
  FOR_EACH_ITEM (job, json_object_get(document, "jobs")) {
    if (add_job(picture, job)) return DAMAGED;
  }
  return NULL;
}

void picture_note_absence(struct seat *seat, enum seat_state state, const json_t *process,
                          const char *why) {
  if (seat_has_snapshot(seat)) return;
  if (!seat->data) {
    seat->data = json_pack("{si}", "rank", seat_rank(seat));
    json_array_append_new(seat->communicator->kept, seat->data);
  }
  if (json_object_get(process, "pid")) {
    json_object_set(seat->data, "host", json_object_get(process, "host"));
    json_object_set(seat->data, "pid", json_object_get(process, "pid"));
    stored_name(seat->data, "host");
  }
  if (state < seat->state) return;
  seat->state = state;
  json_object_set_new(seat->data, "state", json_string(SEAT_STATE_NAMES[state]));
  if (why[0]) json_object_set_new(seat->data, "why", json_string(why));
}

static void hear_neighbour(const struct seat *seat) {
  FOR_EACH_ITEM (link, json_object_get(seat->data, "links")) {
    struct seat *peer = seat_across(seat, link);
    const char *departure = stored_name(link, "departure");
    if (peer) picture_note_absence(peer, departure[0] ? SEAT_GONE : SEAT_UNKNOWN, link, departure);
  }
}

void picture_finish(struct picture *picture) {
  for (size_t i = 0; i < picture->count; i++) {
    struct communicator *each = picture->communicators[i];
    for (int rank = 0; rank < each->size; rank++) hear_neighbour(&each->seats[rank]);
    each->job = kin_job(&picture->kin, each->id);
  }
}

void picture_free(struct picture *picture) {
  for (size_t i = 0; i < picture->count; i++) free(picture->communicators[i]);
  free(picture->communicators);
  free(picture->first_seats);
  json_decref(picture->kept);
  json_decref(picture->catalog);
  json_decref(picture->processes);
  kin_free(&picture->kin);
}

static int compare_communicators(const void *one, const void *other) {
  const struct communicator *a = *(struct communicator *const *)one;
  const struct communicator *b = *(struct communicator *const *)other;
  if (a->size != b->size) return b->size - a->size;
  return strcmp(a->name, b->name) != 0 ? strcmp(a->name, b->name) : strcmp(a->id, b->id);
}

struct job_view picture_job(const struct picture *picture, size_t index) {
  struct job_view job = {0};
  for (size_t i = 0; i < picture->count; i++) {
    if (picture->communicators[i]->job != picture->communicators[index]->job) continue;
    if (i < index) return job;
    job.communicators = command_grow(job.communicators, job.count, sizeof(struct communicator *));
    job.communicators[job.count++] = picture->communicators[i];
    job.seat_count += (size_t)picture->communicators[i]->size;
  }
  if (job.count > 1)
    qsort(job.communicators, job.count, sizeof(struct communicator *), compare_communicators);
  struct seat **next = job.seats = command_allocate(job.seat_count + 1, sizeof(struct seat *));
  for (size_t i = 0; i < job.count; i++) {
    for (int rank = 0; rank < job.communicators[i]->size; rank++)
      *next++ = &job.communicators[i]->seats[rank];
  }
  return job;
}

struct seat *seat_across(const struct seat *seat, const json_t *link) {
  int64_t rank = stored_number(link, "rank");
  return rank >= 0 && rank < seat->communicator->size ? &seat->communicator->seats[rank] : NULL;
}

double seat_waited(const struct seat *seat) {
  int64_t longest = 0;
  FOR_EACH_ITEM (link, json_object_get(seat->data, "links")) {
    int64_t waited = seat_across(seat, link) ? stored_number(link, "waited_ms") : 0;
    if (waited > longest) longest = waited;
  }
  return seat->state >= SEAT_WAITING ? (double)longest / 1e3 : 0;
}

void seat_add_awaited(struct text *text, const struct seat *seat) {
  bool *chosen = command_allocate((size_t)seat->communicator->size, sizeof *chosen);
  FOR_EACH_ITEM (link, json_object_get(seat->data, "links")) {
    const struct seat *peer = seat_across(seat, link);
    if (peer && stored_number(link, "waited_ms") > 0) chosen[seat_rank(peer)] = true;
  }
  text_add_ranks(text, chosen, seat->communicator->size);
  free(chosen);
}

void seat_add_name(struct text *text, const struct seat *seat) {
  stored_add_rank(text, seat_rank(seat), seat->data);
}

void seat_add_alike(struct text *text, const struct seat *seat,
                    bool (*like)(const struct seat *one, const struct seat *other)) {
  const struct communicator *communicator = seat->communicator;
  bool *chosen = command_allocate((size_t)communicator->size, sizeof *chosen);
  for (int rank = 0; rank < communicator->size; rank++)
    chosen[rank] = like(seat, &communicator->seats[rank]);
  text_add_ranks(text, chosen, communicator->size);
  free(chosen);
}
