/* All that is known of some jobs, joined from the snapshots of their processes. */
#pragma once

#include "base/text.h"
#include "kin.h"

/* The first three are of ranks that gave no snapshot. */
enum seat_state {
  SEAT_UNKNOWN,
  SEAT_SILENT,
  SEAT_GONE,
  SEAT_MEETING,
  SEAT_CONNECTING,
  SEAT_IDLE,
  SEAT_RUNNING,
  SEAT_WAITING,
  SEAT_FAILED,
  SEAT_STATES,
};

extern const char *const SEAT_STATE_NAMES[SEAT_STATES];

/* One rank of one communicator. */
struct seat {
  struct communicator *communicator;
  enum seat_state state;
  json_t *data;         /* a rank of docs/status.md; NULL if nothing is known */
  struct seat *sibling; /* the next of its process, in a circle; NULL without a snapshot */

  /* For the verdict. */
  bool is_reached;
  struct seat *awaited_by;
};

struct communicator {
  json_t *data;
  json_t *kept;   /* the picture's */
  json_t *origin; /* the job in the snapshot that it first came with */
  const char *id;
  const char *name;
  int size;
  bool is_forming;
  size_t job; /* after picture_finish */
  struct seat seats[];
};

/* Zeroed at first. */
struct picture {
  struct communicator **communicators;
  size_t count;
  size_t seat_count;
  json_t *kept; /* all the JSON that it points into */
  json_t *catalog;
  json_t *processes;
  struct seat **first_seats; /* by process */
  struct kin kin;
};

/* Some communicators of a picture. */
struct job_view {
  struct communicator **communicators;
  size_t count;
  struct seat **seats; /* of them all, and then NULL */
  size_t seat_count;
};

#define EACH_SEAT(seat, job) \
  for (struct seat **seat##_at = (job)->seats, *(seat); ((seat) = *seat##_at); seat##_at++)

/* Adds a snapshot, or the output of --json. What was added earlier stands. Gives NULL, or what is
 * wrong with it. */
const char *picture_add(struct picture *picture, json_t *document);

/* For a rank that gave no snapshot. `process` has its host and pid, and may be NULL. */
void picture_note_absence(struct seat *seat, enum seat_state state, const json_t *process,
                          const char *why);

/* Adds what neighbours know of absent ranks, and sorts the communicators into jobs. */
void picture_finish(struct picture *picture);

void picture_free(struct picture *picture);

/* The job of the communicator at `index`, the largest communicator first. It is empty if an earlier
 * communicator has the same job. */
struct job_view picture_job(const struct picture *picture, size_t index);

static inline int seat_rank(const struct seat *seat) {
  return (int)(seat - seat->communicator->seats);
}

static inline bool seat_has_snapshot(const struct seat *seat) {
  return seat->state > SEAT_GONE;
}

/* The far end of one of a seat's links, or NULL. */
struct seat *seat_across(const struct seat *seat, const json_t *link);

/* Its longest wait, in seconds. */
double seat_waited(const struct seat *seat);

/* Adds "ranks 1, 3" for those that it waits for. */
void seat_add_awaited(struct text *text, const struct seat *seat);

/* Adds "rank 3 (host node7, pid 4411)". */
void seat_add_name(struct text *text, const struct seat *seat);

/* Adds "ranks 0-2" for the communicator's seats that are `like` one. */
void seat_add_alike(struct text *text, const struct seat *seat,
                    bool (*like)(const struct seat *one, const struct seat *other));
