/* Entry points that make one communicator from another. */
#include "api/config.h"
#include "api/entry.h"
#include "api/lifecycle.h"
#include "comm/child.h"
#include "comm/family.h"
#include "comm/group.h"

/* It may have failed or been revoked: the ranks meet without its links. */
static ncclResult_t check_parent(const struct birth *birth) {
  if (birth->handle) init_set_handle(birth->handle, NULL);
  TRY(entry_check_comm(birth->function, birth->parent));
  if (birth->parent->standing != STANDING_FINALIZED) return ncclSuccess;
  return error_set(ncclInvalidUsage, "%s: the communicator was finalized", birth->function);
}

static ncclResult_t check_child(struct birth *birth, ncclConfig_t *config) {
  TRY(entry_check_pointer(birth->function, "newcomm", birth->handle));
  if (!birth->config) return ncclSuccess;
  TRY(config_adopt(config, birth->config));
  birth->config = config;
  return ncclSuccess;
}

ENTRY(ncclResult_t, ncclCommSplit,
      (ncclComm_t comm, int color, int key, ncclComm_t *newcomm, ncclConfig_t *config)) {
  struct birth birth = {"ncclCommSplit", comm, newcomm, config, ncclSuccess};
  ncclConfig_t adopted;
  ncclResult_t result = check_parent(&birth);
  if (result != ncclSuccess) return group_refuse(result);
  birth.refusal = check_child(&birth, &adopted);
  return child_split(&birth, color, key);
}

static ncclResult_t check_list(const struct ncclComm *comm, const int *excluded, int count) {
  TRY(entry_check_pointer("ncclCommShrink", "excludeRanksList", excluded));
  if (count < 1) {
    return error_set(ncclInvalidArgument,
                     "ncclCommShrink: excludeRanksCount is %d, and must be at least 1", count);
  }
  for (int i = 0; i < count; i++) {
    if ((uint32_t)excluded[i] < comm->ranks && (uint32_t)excluded[i] != comm->rank) continue;
    return error_set(ncclInvalidArgument,
                     "ncclCommShrink: excludeRanksList[%d] is %d, and must be from 0 to %u but not "
                     "%u: only the ranks that remain make this call",
                     i, excluded[i], comm->ranks - 1, comm->rank);
  }
  return ncclSuccess;
}

static bool excludes_itself(const struct ncclComm *comm, const int *excluded, int count) {
  for (int i = 0; excluded && i < count; i++) {
    if ((uint32_t)excluded[i] == comm->rank) return true;
  }
  return false;
}

static ncclResult_t check_shrink_flags(int flags) {
  if (flags == NCCL_SHRINK_DEFAULT || flags == NCCL_SHRINK_ABORT) return ncclSuccess;
  return error_set(ncclInvalidArgument,
                   "ncclCommShrink: shrinkFlags is %d, and must be NCCL_SHRINK_DEFAULT or "
                   "NCCL_SHRINK_ABORT",
                   flags);
}

ENTRY(ncclResult_t, ncclCommShrink,
      (ncclComm_t comm, int *excludeRanksList, int excludeRanksCount, ncclComm_t *newcomm,
       ncclConfig_t *config, int shrinkFlags)) {
  struct birth birth = {"ncclCommShrink", comm, newcomm, config, ncclSuccess};
  ncclConfig_t adopted;
  ncclResult_t result = check_parent(&birth);
  if (result != ncclSuccess) return group_refuse(result);
  birth.refusal = check_list(comm, excludeRanksList, excludeRanksCount);
  /* The others most likely exclude it too, and go on without it. */
  if (excludes_itself(comm, excludeRanksList, excludeRanksCount))
    return group_refuse(birth.refusal);
  if (birth.refusal != ncclSuccess) return child_refuse_list(&birth);
  birth.refusal = check_child(&birth, &adopted);
  if (birth.refusal == ncclSuccess) birth.refusal = check_shrink_flags(shrinkFlags);
  return child_shrink(&birth, excludeRanksList, excludeRanksCount,
                      shrinkFlags == NCCL_SHRINK_ABORT);
}

ENTRY(ncclResult_t, ncclCommGetUniqueId, (ncclComm_t comm, ncclUniqueId *uniqueId)) {
  TRY(error_publish(entry_check_comm("ncclCommGetUniqueId", comm)));
  TRY(error_publish(entry_check_pointer("ncclCommGetUniqueId", "uniqueId", uniqueId)));
  return error_publish(family_create_id(comm->family, uniqueId));
}

static bool is_growth(const struct ncclComm *comm, int ranks) {
  return ranks > (int)comm->ranks && ranks <= MAX_RANKS;
}

static ncclResult_t check_growth(const struct ncclComm *comm, int ranks, int rank) {
  if (!is_growth(comm, ranks)) {
    return error_set(ncclInvalidArgument,
                     "ncclCommGrow: nRanks is %d, and must be the new total, from %u to %d", ranks,
                     comm->ranks + 1, MAX_RANKS);
  }
  if (rank == -1) return ncclSuccess;
  return error_set(ncclInvalidArgument,
                   "ncclCommGrow: rank is %d, and must be -1 for a member, which keeps its rank",
                   rank);
}

/* To a newcomer, growing is an ordinary init. */
ENTRY(ncclResult_t, ncclCommGrow,
      (ncclComm_t comm, int nRanks, const ncclUniqueId *uniqueId, int rank, ncclComm_t *newcomm,
       ncclConfig_t *config)) {
  if (!comm) {
    struct init init = {.function = "ncclCommGrow", .handle = newcomm};
    ncclResult_t result = entry_check_pointer(init.function, "uniqueId", uniqueId);
    if (result != ncclSuccess) return group_refuse(result);
    init.id = *uniqueId;
    return lifecycle_create(&init, nRanks, rank, config, GPU_CURRENT);
  }
  struct birth birth = {"ncclCommGrow", comm, newcomm, config, ncclSuccess};
  ncclConfig_t adopted;
  ncclResult_t result = check_parent(&birth);
  if (result != ncclSuccess) return group_refuse(result);
  birth.refusal = check_child(&birth, &adopted);
  if (birth.refusal == ncclSuccess) birth.refusal = check_growth(comm, nRanks, rank);
  /* A refused member needs a possible total only to have a seat among the newcomers. */
  return child_grow(&birth, is_growth(comm, nRanks) ? nRanks : (int)comm->ranks + 1, uniqueId);
}
