/* RDMA devices, their ports, and the GIDs that the settings allow. */
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/name_list.h"
#include "doctor/exam.h"
#include "transport/rails.h"
#if LOCKSTEP_VERBS
#include "os/ibverbs.h"
#endif

static const char *const fixes[LACK_COUNT] = {
    [LACK_BUILD] = "Install libibverbs-dev and build again.",
    [LACK_LIBRARY] = "Install rdma-core (Debian: libibverbs1 and ibverbs-providers).",
    [LACK_KIND] = "Set NCCL_NET=Socket to say that TCP is meant.",
    [LACK_ACCESS] = "Install ibverbs-providers. Give a container --device /dev/infiniband.",
    [LACK_SELECTION] = "Unset NCCL_IB_HCA, or name a device that `ibv_devices` lists.",
    [LACK_ACTIVE_PORT] = "Check the cables, and on InfiniBand the subnet manager (`ibstat`).",
};

static void report_lack(struct exam *exam, enum lack lack) {
  bool is_demanded = exam->settings.network == NETWORK_IB;
  enum level level = is_demanded ? LEVEL_PROBLEM : fixes[lack] ? LEVEL_WARNING : LEVEL_NOTE;
  findings_add(exam->findings, level, "rdma",
               is_demanded && !fixes[lack] ? "Unset NCCL_NET." : fixes[lack],
               "this host has %s, so %s", nics_lack_text(lack),
               is_demanded ? "NCCL_NET=IB fails init" : "it reaches others by TCP");
}

#if LOCKSTEP_VERBS
static void check_idle_ports(struct exam *exam, struct ibv_device *device) {
  const char *list = exam->settings.verbs.devices;
  struct ibv_pd *domain;
  if (device->transport_type != IBV_TRANSPORT_IB || ibverbs_open(device, &domain) != ncclSuccess)
    return;
  for (uint8_t number = 1; number < UINT8_MAX; number++) {
    enum ibv_port_state state = ibverbs_port(domain, number).state;
    if (state == IBV_PORT_NOP) return;
    if (list[0] && !name_list_selects(list, device->name, number)) {
      findings_add(exam->findings, LEVEL_NOTE, "rdma", NULL, "%s:%u is left out by NCCL_IB_HCA",
                   device->name, number);
    } else if (state == IBV_PORT_DOWN) {
      findings_add(
          exam->findings, LEVEL_WARNING, "rdma",
          "Check its cable and switch port. If it is a spare, leave it out with NCCL_IB_HCA.",
          "%s:%u is down", device->name, number);
    } else if (state != IBV_PORT_ACTIVE) {
      findings_add(exam->findings, LEVEL_WARNING, "rdma",
                   "Check that a subnet manager runs (`sminfo`).",
                   "%s:%u has a link, but has not been made active", device->name, number);
    }
  }
}

static void check_devices(struct exam *exam) {
  struct ibv_device **devices;
  if (ibverbs_load(exam->settings.verbs.library, &devices) != ncclSuccess) return;
  for (; *devices; devices++) check_idle_ports(exam, *devices);
}

static bool check_gids(struct exam *exam, const struct nic *nic) {
  struct nics one = {.settings = &exam->settings.verbs, .count = 1, .list = {*nic}};
  struct rail_offer offer;
  if (verbs_offer(&offer, &one) != ncclSuccess) {
    findings_add(
        exam->findings, LEVEL_PROBLEM, "rdma",
        "Unset NCCL_IB_GID_INDEX and NCCL_IB_ADDR_*, or give the port's interface an address.",
        "%s", error_text());
    return false;
  }
  char buffer[2048];
  struct text gids = text_begin(buffer, sizeof buffer);
  for (const struct gid *gid = offer.ports->gids; gid < offer.ports->gids + offer.ports->gid_count;
       gid++) {
    text_add(&gids, "\n");
    rail_describe_end(&gids, &offer.ports->facts, gid);
  }
  findings_add(exam->findings, LEVEL_OK, "rdma", NULL, "%s:%u is active: %s at %g Gb/s, MTU %d%s",
               nic->name, nic->port, nics_layer_name(nic->layer), nic->speed / 1e3,
               128 << offer.ports->facts.mtu, buffer);
  return true;
}

/* A job takes the best link layer, and within it any port that is near one of its GPUs. */
static void check_ports(struct exam *exam, const struct nics *nics, struct text *trait) {
  struct nics best = *nics;
  struct rdma_facts facts = nics_keep_best(&best);
  for (const struct nic *nic = nics->list; nic < nics->list + nics->count; nic++) {
    if (!check_gids(exam, nic) || nic->layer != facts.layer) continue;
    char name[NIC_NAME_BYTES + 8];
    snprintf(name, sizeof name, "%s:%u", nic->name, nic->port);
    json_array_append_new(exam->ports, json_text(name));
    text_add(trait, "%s%s at %g Gb/s", trait->length ? ", " : "", nics_layer_name(nic->layer),
             nic->speed / 1e3);
    if (nic->speed == facts.speed) continue;
    findings_add(exam->findings, LEVEL_WARNING, "rdma",
                 "Check its cable and rate (`ibstat`). If it is meant for other traffic, leave it "
                 "out with NCCL_IB_HCA.",
                 "%s runs at %g Gb/s, and another port at %g", name, nic->speed / 1e3,
                 facts.speed / 1e3);
  }
}
#endif

void exam_rdma(struct exam *exam) {
  struct nics nics = {0};
  enum lack lack = nics_find(&nics, &exam->settings);
  char buffer[1024];
  struct text trait = text_begin(buffer, sizeof buffer);
  if (lack != LACK_NOTHING) report_lack(exam, lack);
#if LOCKSTEP_VERBS
  if (lack != LACK_WISH) check_devices(exam);
  check_ports(exam, &nics, &trait);
#endif
  exam_add_trait(exam, "RDMA", trait.length ? buffer : "none",
                 trait.length ? buffer : nics_lack_text(lack), false);
}
