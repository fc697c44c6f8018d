#include "comm/census.h"

#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/error.h"
#include "base/log.h"
#include "base/text.h"
#include "comm/warned.h"
#include "os/machine.h"
#include "topo/topo.h"

void census_describe(struct profile *profile, const struct ncclComm *comm) {
  const struct settings *settings = &comm->settings;
  memset(profile, 0, sizeof *profile);
  profile->host = machine_host(settings->host_id);
  profile->kernel = machine_kernel();
  if (comm->gpu) profile->gpu = comm->gpu->facts;
  profile->spot = topo_spot(comm->gpu);
  profile->device = comm_device(comm);
  profile->pid = getpid();
  profile->refuses_p2p = settings->p2p_disabled;
  profile->refuses_shm = settings->shm_disabled;
  profile->warned = warned_recall();
  text_copy_name(profile->host_name, sizeof profile->host_name, log_host(), LOG_HOST_BYTES);
}

struct keyed_rank {
  uint64_t key;
  uint32_t rank;
};

static int compare_keyed(const void *one, const void *other) {
  const struct keyed_rank *a = one;
  const struct keyed_rank *b = other;
  if (a->key != b->key) return a->key < b->key ? -1 : 1;
  return (a->rank > b->rank) - (a->rank < b->rank);
}

/* Ranks that share a GPU split its multiprocessors, a block to each, and a rank alone takes half.
 * Two blocks fit a multiprocessor, so there is room for another communicator's as well. */
static uint32_t find_block_limit(const struct profile *profiles, struct keyed_rank *sorted,
                                 uint32_t ranks) {
  for (uint32_t rank = 0; rank < ranks; rank++)
    sorted[rank] = (struct keyed_rank){profiles[rank].gpu.id, rank};
  qsort(sorted, ranks, sizeof *sorted, compare_keyed);
  uint64_t limit = MAX_CHANNELS;
  uint32_t sharing = 0;
  for (uint32_t i = 0; i < ranks; i++) {
    sharing = i > 0 && sorted[i].key == sorted[i - 1].key ? sharing + 1 : 1;
    if (sorted[i].key)
      limit = smaller(limit, profiles[sorted[i].rank].gpu.multiprocessors / larger(sharing, 2));
  }
  return (uint32_t)larger(limit, 1);
}

/* Keys one host's ranks, which ascend, by the lowest of them and then by their GPUs' turns. */
static void key_host(const struct profile *profiles, struct keyed_rank *ranks, uint32_t count) {
  struct tour tour = {0};
  for (uint32_t i = 0; i < count; i++) tour_add(&tour, profiles[ranks[i].rank].spot);
  tour_plan(&tour);
  for (uint32_t i = 0; i < count; i++)
    ranks[i].key = (uint64_t)ranks[0].rank << 8 | tour_turn(&tour, profiles[ranks[i].rank].spot);
}

/* Each host's ranks stand together, so that the ring leaves a host only once. */
static void find_order(const struct profile *profiles, struct keyed_rank *sorted, uint32_t ranks,
                       uint32_t *order) {
  for (uint32_t rank = 0; rank < ranks; rank++)
    sorted[rank] = (struct keyed_rank){profiles[rank].host, rank};
  qsort(sorted, ranks, sizeof *sorted, compare_keyed);
  /* Then hosts by their lowest rank: the order of a sum should not change with a host's name. */
  for (uint32_t first = 0, end = 0; first < ranks; first = end) {
    while (end < ranks && sorted[end].key == sorted[first].key) end++;
    key_host(profiles, sorted + first, end - first);
  }
  qsort(sorted, ranks, sizeof *sorted, compare_keyed);
  for (uint32_t i = 0; i < ranks; i++) order[i] = sorted[i].rank;
}

/* Numbers each rank's host, and returns the most ranks that one has. */
static uint32_t number_hosts(const struct profile *profiles, const uint32_t *order, uint32_t ranks,
                             uint32_t *hosts) {
  uint64_t fullest = 0;
  for (uint32_t i = 0, first = 0; i < ranks; i++) {
    if (profiles[order[i]].host != profiles[order[first]].host) first = i;
    hosts[order[i]] = first;
    fullest = larger(fullest, i - first + 1);
  }
  return (uint32_t)fullest;
}

static enum fabric slowest_fabric(const struct profile *profiles, const uint32_t *order,
                                  uint32_t ranks) {
  uint64_t slowest = FABRIC_GPU;
  for (uint32_t i = 0; i < ranks; i++) {
    for (uint32_t j = i + 1; j < smaller(ranks, i + 1 + MAX_PEERS); j++) {
      slowest =
          larger(slowest, transport_between(&profiles[order[i]], &profiles[order[j]])->fabric);
    }
  }
  return (enum fabric)slowest;
}

/* Ranks bound to a core each have a mask of one, so the mask says less than the machine does. */
static bool is_crowded(const struct profile *profiles, uint32_t ranks, uint32_t rank) {
  long neighbours = 0;
  for (uint32_t other = 0; other < ranks; other++) {
    neighbours += profiles[other].kernel == profiles[rank].kernel;
  }
  cpu_set_t cores;
  bool has_mask = sched_getaffinity(0, sizeof cores, &cores) == 0 && CPU_COUNT(&cores) > 1;
  return neighbours > (has_mask ? CPU_COUNT(&cores) : sysconf(_SC_NPROCESSORS_ONLN));
}

static void warn_of_host_ranks(const struct profile *profiles, uint32_t ranks) {
  bool *on_host = calloc(ranks, sizeof *on_host);
  if (!on_host) return;
  for (uint32_t rank = 0; rank < ranks; rank++) on_host[rank] = profiles[rank].gpu.id == 0;
  char buffer[256];
  struct text text = text_begin(buffer, sizeof buffer);
  text_add_ranks(&text, on_host, (int)ranks);
  log_warn(
      "this communicator mixes GPUs with host memory (%s), which slows all ranks. If that is "
      "not meant, check the driver, CUDA_VISIBLE_DEVICES and LOCKSTEP_DEVICE there.",
      buffer);
  free(on_host);
}

static ncclResult_t derive(struct ncclComm *comm, struct census *census, struct keyed_rank *sorted,
                           uint32_t *order) {
  const struct profile *profiles = comm->profiles;
  *census = (struct census){.ranks = comm->ranks};
  for (uint32_t rank = 0; rank < comm->ranks; rank++)
    census->gpu_ranks += profiles[rank].gpu.id != 0;
  census->block_limit = find_block_limit(profiles, sorted, comm->ranks);
  find_order(profiles, sorted, comm->ranks, order);
  uint32_t *hosts = order + comm->ranks;
  census->fullest_host = number_hosts(profiles, order, comm->ranks, hosts);
  census->fabric = slowest_fabric(profiles, order, comm->ranks);
  TRY(plan_derive(&comm->plan, census, &comm->settings));
  TRY(place_find(&comm->place, &comm->peers, &comm->plan, order, hosts, comm->rank));
  comm->is_crowded = is_crowded(profiles, comm->ranks, comm->rank);
  bool is_mixed = census->gpu_ranks > 0 && census->gpu_ranks < comm->ranks;
  if (is_mixed && comm->rank == 0) warn_of_host_ranks(profiles, comm->ranks);
  return ncclSuccess;
}

ncclResult_t census_take(struct ncclComm *comm, struct census *census) {
  struct profile *profiles = comm->profiles;
  struct keyed_rank *sorted = calloc(comm->ranks, sizeof *sorted);
  uint32_t *order = calloc(comm->ranks, 2 * sizeof *order); /* and the hosts */
  for (uint32_t rank = 0; rank < comm->ranks; rank++) {
    char name[HOST_NAME_BYTES];
    text_copy_name(name, sizeof name, profiles[rank].host_name, sizeof name);
    memcpy(profiles[rank].host_name, name, strlen(name) + 1);
  }
  ncclResult_t result = sorted && order ? derive(comm, census, sorted, order)
                                        : error_system("cannot allocate memory");
  free(sorted);
  free(order);
  return result;
}
