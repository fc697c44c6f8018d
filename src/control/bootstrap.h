/* How ranks meet at init, agree on their settings, and exchange what links need. */
#pragma once

#include "base/error.h"
#include "base/settings.h"
#include "control/lookout.h"
#include "os/gate.h"
#include "os/interface.h"

struct bootstrap;

/* Fills a unique id. Unless NCCL_COMM_ID is set, also starts the meeting point that it names. */
ncclResult_t bootstrap_create_id(ncclUniqueId *id);

/* The same for ranks that are all in this process: it ignores NCCL_COMM_ID. */
ncclResult_t bootstrap_create_private_id(ncclUniqueId *id);

/* The same on a network that has been surveyed. */
ncclResult_t bootstrap_create_id_on(const struct network *network, ncclUniqueId *id);

/* Calls off the meeting of `rank_count` ranks behind an id, in the name of its rank 0. Those who
 * come to it fail with `result` and `reason`. Does nothing for zeros, or for the id of
 * NCCL_COMM_ID. */
void bootstrap_dismiss(const ncclUniqueId *id, int rank_count, ncclResult_t result,
                       const char *reason);

/* For a rank whose call to init is refused with `result`, as the thread's error text describes. It
 * tells the others, who would await it for ever, and returns `result`. The text
 * becomes the one that they show, unless it is about an argument of this call. */
ncclResult_t bootstrap_withdraw(const ncclUniqueId *id, int rank, int rank_count,
                                ncclResult_t result);

/* Returns once all ranks have arrived and agree on wire version, number of ranks, rank numbers and
 * the settings that shape the wire. Otherwise every rank fails with the same cause.
 * `trouble` is NULL, or why this rank has already failed: it then comes only to tell the others,
 * and returns that failure without waiting for them. `settings` must last until the finish. */
ncclResult_t bootstrap_join(struct bootstrap **bootstrap, const ncclUniqueId *id, int rank,
                            int rank_count, const struct settings *settings,
                            const struct cause *trouble);

/* The same with a lookout, whose `cancel` also ends the waits that follow, until the finish. */
ncclResult_t bootstrap_attend(struct bootstrap **bootstrap, const ncclUniqueId *id, int rank,
                              int rank_count, const struct settings *settings,
                              const struct cause *trouble, struct lookout lookout);

/* Fresh for this init and known only to its ranks: for their links. */
const struct token *bootstrap_token(const struct bootstrap *bootstrap);

/* The same on every rank and not secret: for logs. */
uint64_t bootstrap_job_id(const struct bootstrap *bootstrap);

/* Valid until the finish. */
const struct network *bootstrap_network(const struct bootstrap *bootstrap);

/* Every rank gives `bytes` (at most 1024) and gets all ranks' in rank order. `all` may be NULL
 * when `bytes` is zero, which makes a barrier. */
ncclResult_t bootstrap_gather(struct bootstrap *bootstrap, const void *mine, void *all,
                              size_t bytes);

/* The most bytes a rank for which a gather needs no connection between ranks; at least one. */
size_t bootstrap_direct_bytes(size_t rank_count);

/* Between gathers this descriptor polls readable only when init has failed elsewhere, or has been
 * aborted. */
int bootstrap_alarm(const struct bootstrap *bootstrap);

/* Between gathers a rank that a peer keeps waiting calls this about twice a second, so that the
 * meeting point can tell who holds up init, and since when. Fails if init has. */
ncclResult_t bootstrap_note_wait(struct bootstrap *bootstrap);

/* Takes charge of the gate of a rank that has failed, or of NULL, and closes it once the others
 * know why. Peers that found it closed would report that as the cause. */
void bootstrap_keep_gate(struct bootstrap *bootstrap, struct gate *gate);

/* Ends this rank's part and frees `bootstrap`. With a failure, which the thread's error text
 * describes, it tells all ranks, and returns the job's first cause: an earlier one if there is one.
 * With ncclSuccess it is a last barrier, so that init succeeds on all ranks or on none.
 * Accepts the NULL that a failed bootstrap_join leaves, and then returns `result`. */
ncclResult_t bootstrap_finish(struct bootstrap *bootstrap, ncclResult_t result);
