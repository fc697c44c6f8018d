/* Which RDMA ports a rank uses: the best that its host has for it, shared out among the ranks for
 * which the same ones are best. The header needs no libibverbs. */
#pragma once

#include "base/settings.h"

enum { MAX_NICS = 32, MAX_RAILS = 4, NIC_NAME_BYTES = 32 };

/* Worst first. */
enum link_layer { LAYER_NONE, LAYER_ROCE, LAYER_INFINIBAND };

/* Why a rank has no port. From LACK_BUILD on, its host has the hardware. */
enum lack {
  LACK_NOTHING,
  LACK_WISH,
  LACK_HARDWARE,
  LACK_BUILD,
  LACK_LIBRARY,
  LACK_KIND,
  LACK_ACCESS,
  LACK_SELECTION,
  LACK_ACTIVE_PORT,
  LACK_COUNT,
};

/* What other ranks are told. */
struct rdma_facts {
  uint64_t best;  /* a digest of the best ports' names */
  uint32_t speed; /* of each, in Mbit/s */
  uint8_t layer;
  uint8_t lack;
  uint8_t is_demanded; /* by NCCL_NET */
};

/* An active port. */
struct nic {
  struct ibv_pd *domain;
  char name[NIC_NAME_BYTES]; /* the device's */
  uint8_t port;
  uint8_t layer;
  uint8_t distance; /* from the rank's GPU */
  uint32_t speed;
};

struct nics {
  const struct verbs_settings *settings;
  uint32_t count;
  struct nic list[MAX_NICS];

  /* What one link has learnt by waiting, so that the next need not. The first three are atomic,
   * since two threads may make late links. */
  uint64_t silent_host; /* the latest */
  uint32_t silences;
  bool has_worked;
  bool gpudirect_fails;
};

/* Lists the active ports that the settings select, without their distances. If there is none, the
 * result says why. Only in a build with verbs. */
enum lack verbs_survey(struct nics *nics);

/* The same in any build, unless the settings turn verbs off. They must outlive `nics`. */
enum lack nics_find(struct nics *nics, const struct settings *settings);

/* What a rank has in place of a port: "no active port". Accepts any number. */
const char *nics_lack_text(uint8_t lack);

/* Keeps the ports with the best link layer; of those the nearest; and of those the fastest. */
struct rdma_facts nics_keep_best(struct nics *nics);

/* Keeps the share of the `turn`th of `sharers` ranks: at least one, and at most MAX_RAILS. */
void nics_keep_share(struct nics *nics, uint32_t turn, uint32_t sharers);

/* Silence costs a whole deadline, so it is not awaited again from that host, nor from any once it
 * looks like this rank's own fault. The result is why a link with `host` is not tried, or NULL. */
const char *nics_foresee_silence(const struct nics *nics, uint64_t host);
void nics_note_silence(struct nics *nics, uint64_t host);
void nics_note_success(struct nics *nics);

/* LACK_HARDWARE in place of `lack`, unless the kernel knows an RDMA device. */
enum lack nics_lack_if_present(enum lack lack);

/* "InfiniBand" or "RoCE". */
const char *nics_layer_name(uint8_t layer);
