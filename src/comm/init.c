#include "comm/init.h"

#include <dlfcn.h>
#include <stdlib.h>

#include "base/log.h"
#include "comm/announce.h"
#include "comm/build.h"
#include "comm/family.h"
#include "comm/group.h"
#include "comm/life.h"
#include "comm/standing.h"
#include "os/thread.h"

/* A build without kernels would take a CUDA program's device pointers for host memory. */
static ncclResult_t refuse_cuda_program(void) {
  void *driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
  if (!driver) return ncclSuccess;
  dlclose(driver);
  return error_set(ncclInvalidUsage,
                   "this program uses CUDA, but the library was built without it. Rebuild it with "
                   "nvcc, or set LOCKSTEP_DEVICE=host if all buffers are in host memory.");
}

static ncclResult_t choose_device(struct ncclComm *comm, int device) {
  if (comm->settings.device == DEVICE_HOST) return ncclSuccess;
  TRY(LOCKSTEP_CUDA ? gpu_open(&comm->gpu, device) : refuse_cuda_program());
  if (comm->gpu || comm->settings.device == DEVICE_AUTO) return ncclSuccess;
  return error_set(ncclInvalidUsage, "LOCKSTEP_DEVICE asks for a GPU, but %s",
                   LOCKSTEP_CUDA ? "there is no CUDA driver or no visible GPU"
                                 : "the library was built without CUDA");
}

/* The child needs a reference of its own to a primary context, since it may outlive its parent. */
static ncclResult_t share_device(struct ncclComm *comm, const struct gpu *parents) {
  if (!ON_GPU(parents)) return ncclSuccess;
  if (parents->holds_primary) return gpu_open(&comm->gpu, parents->device);
  struct gpu_visit visit;
  TRY(gpu_enter(parents, &visit));
  ncclResult_t result = gpu_open(&comm->gpu, GPU_CURRENT);
  gpu_leave(visit);
  return result;
}

static void hand_out(struct init *init, uint32_t rank, uint32_t ranks, ncclResult_t result) {
  ncclResult_t opened = bell_open(&init->comm->alarm);
  error_save(&init->trouble, opened != ncclSuccess ? opened : result);
  init->comm->rank = rank;
  init->comm->ranks = ranks;
  init_set_handle(init->handle, init->comm);
}

ncclResult_t init_prepare(struct init *init, int rank, int ranks, const ncclConfig_t *config,
                          int device) {
  limit_raise(LIMIT_DESCRIPTORS);
  TRY(life_begin(&init->comm));
  ncclResult_t result = settings_read(&init->comm->settings, config);
  if (result == ncclSuccess) result = choose_device(init->comm, device);
  init->is_polled = !init->comm->settings.blocking;
  hand_out(init, (uint32_t)rank, (uint32_t)ranks, result);
  return ncclSuccess;
}

ncclResult_t init_prepare_child(struct init *init, const struct ncclComm *parent,
                                const ncclConfig_t *config) {
  TRY(life_begin(&init->comm));
  init->comm->settings = parent->settings;
  ncclResult_t result = config ? settings_read(&init->comm->settings, config) : ncclSuccess;
  if (result == ncclSuccess) result = share_device(init->comm, parent->gpu);
  init->is_polled = !parent->settings.blocking;
  hand_out(init, parent->rank, parent->ranks, result);
  return ncclSuccess;
}

ncclResult_t init_meet(const struct init *init, int cancel, struct bootstrap **bootstrap) {
  const struct ncclComm *comm = init->comm;
  return bootstrap_attend(bootstrap, &init->id, (int)comm->rank, (int)comm->ranks, &comm->settings,
                          init_trouble(init), (struct lookout){.cancel = cancel});
}

static ncclResult_t compare_id_counts(const struct init *init, struct bootstrap *bootstrap) {
  uint32_t *counts = calloc(init->comm->ranks, sizeof *counts);
  if (!counts) return error_system("cannot allocate memory");
  ncclResult_t result = bootstrap_gather(bootstrap, &init->spare_ids, counts, sizeof *counts);
  if (result == ncclSuccess && counts[0] != init->spare_ids) {
    result = error_set(ncclInvalidUsage, "it passed nId=%u, and rank 0 passed nId=%u",
                       init->spare_ids + 1, counts[0] + 1);
  }
  free(counts);
  return result;
}

static ncclResult_t build(const struct init *init, struct bootstrap *bootstrap) {
  struct ncclComm *comm = init->comm;
  log_set_device(comm_device(comm));
  comm->job_id = bootstrap_job_id(bootstrap);
  life_log(comm, init->function, "Init START");
  TRY(compare_id_counts(init, bootstrap));
  life_sweep();
  TRY(build_rank(comm, bootstrap));
  return family_open(comm, bootstrap_network(bootstrap));
}

static ncclResult_t fail(const struct init *init, ncclResult_t result) {
  /* Nobody asks about an init that the program has aborted while it ran in the background. */
  if (!init->is_polled || init->comm->magic == COMM_MAGIC) error_publish(result);
  if (init->is_polled) {
    standing_fail(init->comm, result);
  } else {
    init_drop(init);
  }
  return result;
}

ncclResult_t init_build(const struct init *init, struct bootstrap *bootstrap, ncclResult_t result) {
  if (result == ncclSuccess) result = bootstrap_finish(bootstrap, build(init, bootstrap));
  if (result != ncclSuccess) return fail(init, result);
  life_log(init->comm, init->function, "Init COMPLETE");
  init->comm->standing = STANDING_OPEN;
  return result;
}

void init_drop(const struct init *init) {
  init_set_handle(init->handle, NULL);
  if (life_disown(init->comm)) life_release(init->comm);
}

static ncclResult_t run(const struct chore *chore) {
  const struct init *init = chore->context;
  log_set_device(comm_device(init->comm));
  log_banner((int)init->comm->rank);
  announce_init(&init->comm->settings, init->comm->rank, init->comm->ranks);
  bootstrap_dismiss(&init->spare_id, 1, ncclInvalidUsage,
                    "this id is not the first that the other ranks passed to "
                    "ncclCommInitRankScalable. All must pass the ids in the same order.");
  struct bootstrap *bootstrap = NULL;
  ncclResult_t result = init_meet(init, init->comm->alarm, &bootstrap);
  return init_build(init, bootstrap, result);
}

static void drop(const struct chore *chore) {
  init_drop(chore->context);
}

/* After a mistake elsewhere in its group, the program may try the same id again. */
static void withdraw(const struct chore *chore, ncclResult_t failure) {
  const struct init *init = chore->context;
  if (failure == ncclSystemError)
    bootstrap_withdraw(&init->id, (int)init->comm->rank, (int)init->comm->ranks, failure);
}

ncclResult_t init_submit(struct init *init) {
  return group_chore(&(struct chore){.function = init->function,
                                     .comm = init->comm,
                                     .run = run,
                                     .drop = drop,
                                     .withdraw = withdraw,
                                     .context = init,
                                     .context_bytes = sizeof *init,
                                     .may_go_on = true});
}
