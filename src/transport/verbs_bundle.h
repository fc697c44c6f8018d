/* A bundle: the reliable queue pairs of one link on one rail, and their completion queue. */
#pragma once

#include "os/ibverbs_events.h"
#include "os/socket.h"
#include "transport/rails.h"

enum { BUNDLE_MOST_WRITES = 3, BUNDLE_MOST_EVENTS = 16 };

struct bundle {
  const struct nic *nic;
  struct ibv_cq *completions;
  uint32_t count;
  uint32_t depth;
  uint32_t inline_bytes;
  struct ibv_qp *pairs[MAX_QUEUE_PAIRS];
  uint32_t outstanding[MAX_QUEUE_PAIRS]; /* work requests in each send queue */
  struct ibverbs_ear ear;
  uint32_t happenings; /* what that had heard at the last bundle_hear */

  /* The first failure. After one, nothing more is posted. */
  int refusal; /* an errno from posting or polling */
  enum ibv_wc_status status;
  uint32_t vendor_error;
};

/* Registered memory, as a NIC addresses it. */
struct place_key {
  uint64_t address;
  uint64_t key;
};

struct write {
  const char *local;
  const struct ibv_mr *region;
  uint32_t bytes;
  struct place_key remote;
  bool is_flush; /* a read instead, which the writes after it wait for */
};

/* The end of a bundle_post, here or at the far end. */
struct bundle_event {
  uint32_t tag;
  bool is_arrival;
};

/* Each queue pair gets room for `depth` writes, and as many arrivals. The bundle must stay where it
 * is. */
ncclResult_t bundle_open(struct bundle *bundle, const struct nic *nic,
                         const struct verbs_settings *settings, uint32_t count, uint32_t depth);

/* `numbers` are those of the far queue pairs. */
ncclResult_t bundle_connect(struct bundle *bundle, const struct verbs_settings *settings,
                            const struct rail *rail, const uint32_t *numbers,
                            struct patience patience);

/* Accepts a half-built or zeroed bundle. Afterwards the NIC touches no memory on its behalf. */
void bundle_close(struct bundle *bundle);

/* For the far end to write. `access` adds to that. */
ncclResult_t bundle_register(const struct bundle *bundle, char *start, size_t bytes,
                             unsigned access, struct ibv_mr **region);
void bundle_deregister(struct ibv_mr **region);

/* Says whether the queue pair took all the writes. This end gets an event with `tag` once
 * all have been acknowledged. With `announces`, the far end gets one once all have landed. */
bool bundle_post(struct bundle *bundle, uint32_t pair, const struct write *writes, uint32_t count,
                 uint32_t tag, bool announces);

/* Returns how many events there were. Never waits. */
uint32_t bundle_poll(struct bundle *bundle, struct bundle_event events[BUNDLE_MOST_EVENTS]);

/* Takes in the device's asynchronous events, by a system call. */
void bundle_hear(struct bundle *bundle);

/* After these a queue pair never works again, and may not even complete its requests. */
#define BUNDLE_FATAL_HAPPENINGS                                                       \
  (1U << IBV_EVENT_DEVICE_FATAL | 1U << IBV_EVENT_CQ_ERR | 1U << IBV_EVENT_QP_FATAL | \
   1U << IBV_EVENT_QP_REQ_ERR | 1U << IBV_EVENT_QP_ACCESS_ERR)

static inline bool bundle_has_failed(const struct bundle *bundle) {
  return bundle->refusal || bundle->status != IBV_WC_SUCCESS ||
         bundle->happenings & BUNDLE_FATAL_HAPPENINGS;
}

/* What the NIC reported, and what that usually means. */
void bundle_describe_failure(struct text *text, const struct bundle *bundle);

static inline struct place_key place_after(struct place_key place, uint64_t offset) {
  return (struct place_key){place.address + offset, place.key};
}
