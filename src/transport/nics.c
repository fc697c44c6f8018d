#include "transport/nics.h"

#include <glob.h>
#include <string.h>

#include "base/digest.h"

/* One silent host may itself be at fault. */
enum { MOST_SILENCES = 2 };

static const char *const LACKS[LACK_COUNT] = {
    [LACK_NOTHING] = "no RDMA port",
    [LACK_WISH] = "verbs turned off by NCCL_IB_DISABLE or NCCL_NET",
    [LACK_HARDWARE] = "no RDMA device",
    [LACK_BUILD] = "a Lockstep that was built without the headers of libibverbs",
    [LACK_LIBRARY] = "no libibverbs.so.1 from rdma-core 32 or later",
    [LACK_KIND] = "only devices that Lockstep cannot use, such as EFA or iWARP",
    [LACK_ACCESS] =
        "no device that libibverbs can open; it needs /dev/infiniband and the device's provider",
    [LACK_SELECTION] = "no port that NCCL_IB_HCA selects",
    [LACK_ACTIVE_PORT] = "no active port",
};

enum lack nics_find(struct nics *nics, const struct settings *settings) {
  nics->settings = &settings->verbs;
  if (settings->verbs.disabled || settings->network == NETWORK_SOCKET) return LACK_WISH;
  return LOCKSTEP_VERBS ? verbs_survey(nics) : nics_lack_if_present(LACK_BUILD);
}

const char *nics_lack_text(uint8_t lack) {
  return LACKS[lack < LACK_COUNT ? lack : LACK_NOTHING];
}

/* Larger is better. */
static uint64_t merit_of(const struct nic *nic) {
  return (uint64_t)nic->layer << 40 | (uint64_t)(UINT8_MAX - nic->distance) << 32 | nic->speed;
}

struct rdma_facts nics_keep_best(struct nics *nics) {
  uint64_t best = 0;
  for (uint32_t i = 0; i < nics->count; i++) {
    if (merit_of(&nics->list[i]) > best) best = merit_of(&nics->list[i]);
  }
  struct rdma_facts facts = {.best = DIGEST_START};
  uint32_t kept = 0;
  for (uint32_t i = 0; i < nics->count; i++) {
    struct nic nic = nics->list[i];
    if (merit_of(&nic) != best) continue;
    nics->list[kept++] = nic;
    facts.best = digest_add(digest_add(facts.best, nic.name, strlen(nic.name)), &nic.port, 1);
    facts.speed = nic.speed;
    facts.layer = nic.layer;
  }
  nics->count = kept;
  return facts;
}

void nics_keep_share(struct nics *nics, uint32_t turn, uint32_t sharers) {
  if (nics->count == 0) return;
  uint32_t kept = 0;
  for (uint32_t i = turn % nics->count; i < nics->count && kept < MAX_RAILS; i += sharers)
    nics->list[kept++] = nics->list[i];
  nics->count = kept;
}

const char *nics_foresee_silence(const struct nics *nics, uint64_t host) {
  if (__atomic_load_n(&nics->silent_host, __ATOMIC_RELAXED) == host)
    return "that host was silent on an earlier link";
  if (__atomic_load_n(&nics->silences, __ATOMIC_RELAXED) >= MOST_SILENCES &&
      !__atomic_load_n(&nics->has_worked, __ATOMIC_RELAXED))
    return "earlier links met silence, and none has worked";
  return NULL;
}

void nics_note_silence(struct nics *nics, uint64_t host) {
  __atomic_store_n(&nics->silent_host, host, __ATOMIC_RELAXED);
  __atomic_add_fetch(&nics->silences, 1, __ATOMIC_RELAXED);
}

void nics_note_success(struct nics *nics) {
  __atomic_store_n(&nics->has_worked, true, __ATOMIC_RELAXED);
}

enum lack nics_lack_if_present(enum lack lack) {
  glob_t found;
  bool is_present = glob("/sys/class/infiniband/*", GLOB_NOSORT, NULL, &found) == 0;
  globfree(&found);
  return is_present ? lack : LACK_HARDWARE;
}

const char *nics_layer_name(uint8_t layer) {
  return layer == LAYER_INFINIBAND ? "InfiniBand" : "RoCE";
}
