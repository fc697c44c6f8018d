/* Entry points that create and end communicators. */
#include "api/lifecycle.h"

#include <string.h>

#include "api/config.h"
#include "api/entry.h"
#include "comm/ending.h"
#include "comm/group.h"

ENTRY(ncclResult_t, ncclGetUniqueId, (ncclUniqueId * uniqueId)) {
  TRY(error_publish(entry_check_pointer("ncclGetUniqueId", "uniqueId", uniqueId)));
  return error_publish(bootstrap_create_id(uniqueId));
}

static ncclResult_t check_ranks(const char *function, int ranks, int rank) {
  if (ranks < 1 || ranks > MAX_RANKS) {
    return error_set(ncclInvalidArgument, "%s: nranks is %d, and must be from 1 to %d", function,
                     ranks, MAX_RANKS);
  }
  if (rank >= 0 && rank < ranks) return ncclSuccess;
  return error_set(ncclInvalidArgument, "%s: rank is %d, and must be from 0 to %d", function, rank,
                   ranks - 1);
}

static ncclResult_t prepare(struct init *init, int ranks, int rank, const ncclConfig_t *callers,
                            int device) {
  ncclConfig_t config;
  TRY(entry_check_pointer(init->function, "comm", init->handle));
  init_set_handle(init->handle, NULL);
  TRY(check_ranks(init->function, ranks, rank));
  TRY(config_adopt(&config, callers));
  return init_prepare(init, rank, ranks, &config, device);
}

ncclResult_t lifecycle_create(struct init *init, int ranks, int rank, const ncclConfig_t *config,
                              int device) {
  ncclResult_t result = prepare(init, ranks, rank, config, device);
  if (result == ncclSuccess) return init_submit(init);
  return group_refuse(bootstrap_withdraw(&init->id, rank, ranks, result));
}

static ncclResult_t create(const char *function, ncclComm_t *comm, int ranks,
                           const ncclUniqueId *id, int rank, const ncclConfig_t *config,
                           int device) {
  struct init init = {.function = function, .handle = comm, .id = *id};
  return lifecycle_create(&init, ranks, rank, config, device);
}

ENTRY(ncclResult_t, ncclCommInitRank,
      (ncclComm_t * comm, int nranks, ncclUniqueId commId, int rank)) {
  return create("ncclCommInitRank", comm, nranks, &commId, rank, NULL, GPU_CURRENT);
}

ENTRY(ncclResult_t, ncclCommInitRankConfig,
      (ncclComm_t * comm, int nranks, ncclUniqueId commId, int rank, ncclConfig_t *config)) {
  return create("ncclCommInitRankConfig", comm, nranks, &commId, rank, config, GPU_CURRENT);
}

static ncclResult_t take_ids(struct init *init, int ranks, int rank, int count,
                             const ncclUniqueId *ids) {
  TRY(entry_check_pointer(init->function, "commIds", ids));
  if (count >= 1) init->id = ids[0];
  TRY(check_ranks(init->function, ranks, rank));
  if (count < 1 || count > ranks) {
    return error_set(ncclInvalidArgument, "%s: nId is %d, and must be from 1 to nranks (%d)",
                     init->function, count, ranks);
  }
  init->spare_ids = (uint32_t)count - 1;
  if (rank < count && memcmp(&ids[rank], ids, sizeof *ids) != 0) init->spare_id = ids[rank];
  return ncclSuccess;
}

/* One meeting point serves any number of ranks, so all meet at the first. */
ENTRY(ncclResult_t, ncclCommInitRankScalable,
      (ncclComm_t * newcomm, int nranks, int myrank, int nId, ncclUniqueId *commIds,
       ncclConfig_t *config)) {
  struct init init = {.function = "ncclCommInitRankScalable", .handle = newcomm};
  ncclResult_t result = take_ids(&init, nranks, myrank, nId, commIds);
  if (result != ncclSuccess)
    return group_refuse(bootstrap_withdraw(&init.id, myrank, nranks, result));
  return lifecycle_create(&init, nranks, myrank, config, GPU_CURRENT);
}

static ncclResult_t check_devices(ncclComm_t *comm, int ndev, const int *devlist) {
  TRY(entry_check_pointer("ncclCommInitAll", "comm", comm));
  if (ndev < 0 || ndev > MAX_RANKS) {
    return error_set(ncclInvalidArgument, "ncclCommInitAll: ndev is %d, and must be from 0 to %d",
                     ndev, MAX_RANKS);
  }
  for (int rank = 0; devlist && rank < ndev; rank++) {
    if (devlist[rank] >= 0) continue;
    return error_set(ncclInvalidArgument, "ncclCommInitAll: devlist[%d] is %d", rank,
                     devlist[rank]);
  }
  return ncclSuccess;
}

ENTRY(ncclResult_t, ncclCommInitAll, (ncclComm_t * comm, int ndev, const int *devlist)) {
  ncclUniqueId id;
  ncclResult_t result = check_devices(comm, ndev, devlist);
  if (result == ncclSuccess && ndev > 0) result = bootstrap_create_private_id(&id);
  if (result != ncclSuccess) return group_refuse(result);
  TRY(group_start());
  for (int rank = 0; rank < ndev; rank++) {
    create("ncclCommInitAll", &comm[rank], ndev, &id, rank, NULL, devlist ? devlist[rank] : rank);
  }
  return group_end();
}

ENTRY(ncclResult_t, ncclCommFinalize, (ncclComm_t comm)) {
  if (!comm) return ncclSuccess;
  ncclResult_t result = entry_check_comm("ncclCommFinalize", comm);
  return result == ncclSuccess ? ending_finalize(comm) : group_refuse(result);
}

ENTRY(ncclResult_t, ncclCommRevoke, (ncclComm_t comm, int revokeFlags)) {
  if (!comm) return ncclSuccess;
  ncclResult_t result = entry_check_comm("ncclCommRevoke", comm);
  if (result == ncclSuccess && revokeFlags != NCCL_REVOKE_DEFAULT) {
    result = error_set(ncclInvalidArgument, "ncclCommRevoke: revokeFlags is %d, and must be 0",
                       revokeFlags);
  }
  return result == ncclSuccess ? ending_revoke(comm) : group_refuse(result);
}

/* It waits for whatever else goes on in the background, but an init may never end. */
ENTRY(ncclResult_t, ncclCommDestroy, (ncclComm_t comm)) {
  if (!comm) return ncclSuccess;
  ncclResult_t result = entry_check_handle("ncclCommDestroy", comm);
  if (result == ncclSuccess && comm->standing == STANDING_FORMING)
    result = entry_check_comm("ncclCommDestroy", comm);
  return result == ncclSuccess ? ending_destroy(comm) : group_refuse(result);
}

ENTRY(ncclResult_t, ncclCommAbort, (ncclComm_t comm)) {
  if (!comm) return ncclSuccess;
  TRY(error_publish(entry_check_handle("ncclCommAbort", comm)));
  return ending_abort(comm);
}
