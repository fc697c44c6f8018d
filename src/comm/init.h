/* Creates a rank. What depends on the calling thread is done first, so that the rest, which waits
 * for the other ranks, can run on any thread. */
#pragma once

#include "comm/comm.h"
#include "control/bootstrap.h"

struct init {
  const char *function;
  ncclComm_t *handle;
  ncclUniqueId id;
  uint32_t spare_ids;    /* how many more the program has passed, which are not needed */
  ncclUniqueId spare_id; /* the one that this rank dismisses, or zeros */

  struct ncclComm *comm;
  bool is_polled;       /* a failed init then keeps its handle, for the program to ask and abort */
  struct cause trouble; /* this rank's own, which it still tells the others */
};

/* `init` has its function and handle, in which both store the communicator. `device` may be
 * GPU_CURRENT. A child runs where its parent does, with the parent's settings if `config` is NULL;
 * it has its parent's rank and size until the caller changes them. */
ncclResult_t init_prepare(struct init *init, int rank, int ranks, const ncclConfig_t *config,
                          int device);
ncclResult_t init_prepare_child(struct init *init, const struct ncclComm *parent,
                                const ncclConfig_t *config);

/* All the rest for a rank that has its id, as part of the thread's group. */
ncclResult_t init_submit(struct init *init);

/* The same in steps, for a child. init_meet finds the other ranks by the id. init_build follows a
 * meeting that had `result`; it publishes a failure, and then lets go of the communicator. */
ncclResult_t init_meet(const struct init *init, int cancel, struct bootstrap **bootstrap);
ncclResult_t init_build(const struct init *init, struct bootstrap *bootstrap, ncclResult_t result);

/* In place of init_build: lets go of the communicator, and makes the handle NULL. */
void init_drop(const struct init *init);

static inline const struct cause *init_trouble(const struct init *init) {
  return init->trouble.result != ncclSuccess ? &init->trouble : NULL;
}

/* Another thread may read the handle, to abort an init that blocks this one. */
static inline void init_set_handle(ncclComm_t *handle, struct ncclComm *comm) {
  __atomic_store_n(handle, comm, __ATOMIC_RELEASE);
}
