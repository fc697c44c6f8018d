#include "comm/rdma.h"

#include <stdlib.h>

#include "base/log.h"
#include "comm/warned.h"
#include "topo/topo.h"

enum { MOST_GROUPS = 6 };

struct rdma_facts rdma_survey(struct ncclComm *comm) {
  struct nics *nics = &comm->nics;
  enum lack lack = nics_find(nics, &comm->settings);
  for (struct nic *nic = nics->list; nic < nics->list + nics->count; nic++)
    nic->distance = (uint8_t)topo_nic_distance(gpu_address(comm->gpu), nic->name);
  struct rdma_facts facts = nics_keep_best(nics);
  facts.lack = lack;
  facts.is_demanded = comm->settings.network == NETWORK_IB;
  return facts;
}

static void add_path(struct text *text, const struct rdma_facts *facts) {
  if (facts->layer == LAYER_NONE) {
    text_add(text, "%s", nics_lack_text(facts->lack));
  } else {
    text_add(text, "%s at %g Gb/s", nics_layer_name(facts->layer), facts->speed / 1e3);
  }
}

static void take_share(struct ncclComm *comm) {
  const struct profile *own = &comm->profiles[comm->rank];
  uint32_t turn = 0;
  uint32_t sharers = 0;
  for (uint32_t rank = 0; rank < comm->ranks; rank++) {
    const struct profile *other = &comm->profiles[rank];
    if (rank == comm->rank) turn = sharers;
    sharers += other->host == own->host && other->rdma.best == own->rdma.best;
  }
  nics_keep_share(&comm->nics, turn, sharers);
  char buffer[256];
  struct text text = text_begin(buffer, sizeof buffer);
  for (uint32_t i = 0; i < comm->nics.count; i++)
    text_add(&text, "[%u]%s:%u ", i, comm->nics.list[i].name, comm->nics.list[i].port);
  add_path(&text, &own->rdma);
  log_info(LOG_INIT | LOG_NET, "NET/IB : %s %s",
           comm->nics.count ? "Using" : "No device found. This rank has", buffer);
  log_info(LOG_INIT, "Using network %s", comm->nics.count ? "IB" : "Socket");
}

static bool have_one_path(const struct rdma_facts *a, const struct rdma_facts *b) {
  return a->layer == b->layer && a->speed == b->speed && a->lack == b->lack;
}

/* A line for each kind of path, with the ranks that have it. */
static void add_groups(struct text *text, const struct ncclComm *comm) {
  bool *is_listed = calloc(2, comm->ranks);
  if (!is_listed) return;
  bool *in_group = is_listed + comm->ranks;
  for (uint32_t first = 0, groups = 0; first < comm->ranks && groups < MOST_GROUPS; first++) {
    if (is_listed[first]) continue;
    const struct profile *leader = &comm->profiles[first];
    bool has_more_hosts = false;
    for (uint32_t rank = 0; rank < comm->ranks; rank++) {
      in_group[rank] = have_one_path(&comm->profiles[rank].rdma, &leader->rdma);
      is_listed[rank] |= in_group[rank];
      has_more_hosts |= in_group[rank] && comm->profiles[rank].host != leader->host;
    }
    text_add(text, "\n  ");
    add_path(text, &leader->rdma);
    text_add(text, ": host %s%s, ", leader->host_name, has_more_hosts ? " and others" : "");
    text_add_ranks(text, in_group, (int)comm->ranks);
    groups++;
  }
  free(is_listed);
}

/* What the ranks have, taken together. */
struct overview {
  bool spans_hosts;
  bool is_demanded;
  bool any_has_verbs;
  bool any_has_idle_hardware;
  bool differ_in_layer;
  bool differ_in_speed;
  bool demander_has_none;
};

static struct overview look_over(const struct ncclComm *comm) {
  struct overview all = {0};
  const struct profile *first = comm->profiles;
  for (const struct profile *each = first; each < first + comm->ranks; each++) {
    all.spans_hosts |= each->host != first->host;
    all.is_demanded |= each->rdma.is_demanded;
    all.any_has_verbs |= each->rdma.layer != LAYER_NONE;
    all.any_has_idle_hardware |= each->rdma.lack >= LACK_BUILD;
    all.differ_in_layer |= each->rdma.layer != first->rdma.layer;
    all.differ_in_speed |= each->rdma.speed != first->rdma.speed;
    all.demander_has_none |= each->rdma.is_demanded && each->rdma.layer == LAYER_NONE;
  }
  return all;
}

static const char *const COMPLAINTS[] = {
    [WARNING_UNLIKE_LAYERS] =
        "some hosts are linked by TCP, which is slower, since they lack a common kind of RDMA",
    [WARNING_UNLIKE_SPEEDS] = "some hosts have slower RDMA ports than their peers",
    [WARNING_IDLE_HARDWARE] =
        "RDMA hardware is present but unused, so hosts are linked by TCP, which is slower. "
        "NCCL_NET=Socket says that this is meant"};

/* NULL if there is none, or if the job has heard it. */
static const char *find_complaint(const struct ncclComm *comm, const struct overview *all) {
  enum warning warning = all->differ_in_layer   ? WARNING_UNLIKE_LAYERS
                         : all->differ_in_speed ? WARNING_UNLIKE_SPEEDS
                                                : WARNING_IDLE_HARDWARE;
  bool is_idle = !all->any_has_verbs && all->any_has_idle_hardware;
  if (!all->spans_hosts || (warning == WARNING_IDLE_HARDWARE && !is_idle)) return NULL;
  warned_note((uint16_t)(1U << warning));
  return bit_test(warned_before(comm), warning) ? NULL : COMPLAINTS[warning];
}

ncclResult_t rdma_settle(struct ncclComm *comm) {
  take_share(comm);
  struct overview all = look_over(comm);
  bool fails = all.demander_has_none || (all.is_demanded && all.spans_hosts && all.differ_in_layer);
  const char *complaint = find_complaint(comm, &all);
  if (!fails && (comm->rank != 0 || !complaint)) return ncclSuccess;
  char groups[ERROR_TEXT_BYTES];
  struct text text = text_begin(groups, sizeof groups);
  add_groups(&text, comm);
  if (fails)
    return error_set(ncclInvalidUsage, "NCCL_NET=IB needs one kind of RDMA on all ranks.%s",
                     groups);
  log_warn("%s.%s", complaint, groups);
  return ncclSuccess;
}
