/* The monitor: a thread that watches a rank's executor and speaks with its neighbours' monitors. It
 * finds faults, agrees with them on the first cause, and follows long waits to their root. It makes
 * no CUDA call, and needs no help from the program. */
#pragma once

#include "collectives/place.h"
#include "control/journal.h"
#include "control/porter.h"
#include "transport/proxy.h"

struct monitor;

enum departure {
  DEPARTURE_NONE, /* the rank is there, but its data connection has ended */
  DEPARTURE_DIED,
  DEPARTURE_CUT_OFF,
  DEPARTURE_EXITED,
  DEPARTURE_DESTROYED,
  DEPARTURE_FINALIZED,
  DEPARTURE_ABORTED,
  DEPARTURE_REVOKED,
  DEPARTURE_COUNT,
};

/* What the pointers lead to must last until monitor_stop. */
struct monitor_setup {
  const struct settings *settings;
  uint64_t job_id;
  bool on_gpu;
  uint32_t gpu_turn; /* how many lower ranks share this rank's GPU */
  const struct plan *plan;
  const struct place *place;
  struct status *status;
  struct journal *journal;
  struct proxy *proxy; /* may be NULL */
  struct porter *porter;
  uint32_t rank;
  uint32_t ranks;
  uint32_t rounds;                /* in which news gets from any rank to any other */
  const struct profile *profiles; /* of all ranks */
  const struct peer_list *peers;  /* of the collectives, with a control and a connection for each */
  const int *controls;
  struct connection *connections;

  /* Writes `value` to a link's memory, or reads it from there, as the executor would. It may never
   * return, so threads of their own call it, one at a time. See monitor_is_probing. */
  ncclResult_t (*touch)(void *owner, struct word_pair *place, struct word_pair *value, bool writes);
  void *owner;
};

/* On failure `monitor` may be half built, which monitor_stop and monitor_free accept. */
ncclResult_t monitor_start(struct monitor **monitor, const struct monitor_setup *setup);

/* Adds the links for transfers with `rank`. `control` may be one that the monitor has already. Any
 * thread may call it. */
ncclResult_t monitor_watch(struct monitor *monitor, uint32_t rank, int control,
                           struct connection *connection);

/* The communicator's first failure, which has been published already. Any thread may ask. */
ncclResult_t monitor_result(const struct monitor *monitor);

/* While this holds, even after monitor_stop, the monitor, the links and setup.owner are in use. */
bool monitor_is_probing(const struct monitor *monitor);

/* Fails the communicator with the calling thread's error, for something that only this rank met.
 * Returns monitor_result once the ranks have agreed on the first cause, which may be another. */
ncclResult_t monitor_fail(struct monitor *monitor, ncclResult_t result);

/* A number that changes when the program makes a collective or a transfer, and hardly otherwise. */
uint64_t monitor_calls_made(const struct monitor *monitor);

/* Keeps the thread's error, about a call that was refused. That is no fault, as the program may try
 * again. But if this rank leaves without another call, those who still need it quote the error. */
void monitor_note_refusal(struct monitor *monitor);

/* Before the calls are told to leave. Saves a report if one of them has waited long. */
void monitor_note_abort(struct monitor *monitor);

/* Tells the peers that, should this rank go without another word, it has exited and not died. */
void monitor_announce_exit(struct monitor *monitor);

/* Ends the thread, and tells the peers why this rank will deliver nothing more. Only the first call
 * counts. */
void monitor_stop(struct monitor *monitor, enum departure departure);

void monitor_free(struct monitor *monitor);
