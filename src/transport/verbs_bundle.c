#include "transport/verbs_bundle.h"

#include <arpa/inet.h>
#include <errno.h>
#include <string.h>

#include "base/clock.h"

enum {
  /* A frame's head and a few cache lines. More would widen every entry of the send queue. */
  WISHED_INLINE_BYTES = 192,
  RETRY_FOR_EVER = 7,
  /* The code for 0.64 ms, after which a write that found no receive comes again. */
  NOT_READY_PAUSE = 12,
  HOP_LIMIT = 255,
};

#define RESOLVE_PAUSE (100 * MILLISECOND)

/* A work request's id: | writes that it ends, or zero for a receive | queue pair | tag (32) | */
enum { ID_PAIR_SHIFT = 32, ID_WRITES_SHIFT = 40 };

/* Queues are locked memory too. */
static ncclResult_t report_shortage(const struct nic *nic, const char *what, size_t bytes) {
  int number = errno;
  error_set(ncclSystemError, "cannot %s on %s: %s", what, nic->name, strerror(number));
  if (bytes)
    error_set(ncclSystemError, "%s. This link needs to lock %zu bytes", error_text(), bytes);
  bool is_limit = number == ENOMEM || number == EPERM || number == EAGAIN;
  return is_limit ? error_add_limit(ncclSystemError, LIMIT_LOCKED_MEMORY) : ncclSystemError;
}

/* No call tells how much a device can take inline. */
static ncclResult_t create_pair(struct bundle *bundle, struct ibv_qp **pair) {
  for (;; bundle->inline_bytes /= 2) {
    struct ibv_qp_init_attr wishes = {.qp_context = &bundle->ear,
                                      .send_cq = bundle->completions,
                                      .recv_cq = bundle->completions,
                                      .cap = {.max_send_wr = bundle->depth,
                                              .max_recv_wr = bundle->depth,
                                              .max_send_sge = 1,
                                              .max_recv_sge = 1,
                                              .max_inline_data = bundle->inline_bytes},
                                      .qp_type = IBV_QPT_RC};
    *pair = ibverbs.create_qp(bundle->nic->domain, &wishes);
    if (*pair) return ncclSuccess;
    if (bundle->inline_bytes == 0) return report_shortage(bundle->nic, "create a queue pair", 0);
  }
}

static ncclResult_t change(const struct bundle *bundle, uint32_t pair, struct ibv_qp_attr state,
                           int fields, const char *step) {
  errno = ibverbs.modify_qp(bundle->pairs[pair], &state, IBV_QP_STATE | fields);
  if (errno == 0) return ncclSuccess;
  return error_system("%s:%u cannot %s", bundle->nic->name, bundle->nic->port, step);
}

/* The kernel resolves the next hop's address here, and gives up after a second, which is too soon
 * while all hosts of a large job ask at once. */
static ncclResult_t start_receiving(const struct bundle *bundle, uint32_t pair,
                                    struct ibv_qp_attr state, struct patience patience) {
  int fields = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
               IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
  for (;; clock_sleep(RESOLVE_PAUSE)) {
    bool is_last = socket_check_patience(patience) != ncclSuccess;
    ncclResult_t result = change(bundle, pair, state, fields, "find a way to the peer's address");
    if (result == ncclSuccess || errno != ETIMEDOUT || is_last) return result;
  }
}

/* A write with immediate data uses up a receive, but none of its memory. */
static void post_receive(struct bundle *bundle, uint32_t pair) {
  struct ibv_recv_wr request = {.wr_id = (uint64_t)pair << ID_PAIR_SHIFT};
  struct ibv_recv_wr *refused = NULL;
  if (!bundle_has_failed(bundle))
    bundle->refusal = ibv_post_recv(bundle->pairs[pair], &request, &refused);
}

ncclResult_t bundle_open(struct bundle *bundle, const struct nic *nic,
                         const struct verbs_settings *settings, uint32_t count, uint32_t depth) {
  *bundle = (struct bundle){
      .nic = nic, .count = count, .depth = depth, .inline_bytes = WISHED_INLINE_BYTES};
  ibverbs_listen(&bundle->ear, nic->domain->context, nic->port);
  bundle->completions =
      ibverbs.create_cq(nic->domain->context, (int)(2 * count * depth), &bundle->ear, NULL, 0);
  if (!bundle->completions) return report_shortage(nic, "create a completion queue", 0);
  struct ibv_qp_attr start = {.qp_state = IBV_QPS_INIT,
                              .pkey_index = (uint16_t)settings->pkey_index,
                              .port_num = nic->port,
                              .qp_access_flags = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ};
  for (uint32_t pair = 0; pair < count; pair++) {
    TRY(create_pair(bundle, &bundle->pairs[pair]));
    TRY(change(bundle, pair, start, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS,
               "use the partition key that NCCL_IB_PKEY selects"));
    for (uint32_t i = 0; i < depth; i++) post_receive(bundle, pair);
  }
  errno = bundle->refusal;
  return bundle->refusal ? report_shortage(nic, "post a receive", 0) : ncclSuccess;
}

/* The config's class means the service level on InfiniBand, and the traffic class on RoCE. */
static uint8_t class_of(int64_t variable, const struct verbs_settings *settings,
                        bool heeds_config) {
  if (variable >= 0) return (uint8_t)variable;
  return heeds_config && settings->config_class >= 0 ? (uint8_t)settings->config_class : 0;
}

static struct ibv_ah_attr address_of(const struct rail *rail,
                                     const struct verbs_settings *settings) {
  bool is_roce = rail->near.gid.version != 0;
  struct ibv_ah_attr address = {.dlid = rail->far.port.lid,
                                .sl = class_of(settings->service_level, settings, !is_roce) & 0xf,
                                .is_global = rail_is_global(rail),
                                .port_num = rail->near.port.number};
  if (!address.is_global) return address;
  address.grh.sgid_index = rail->near.gid.index;
  address.grh.hop_limit = HOP_LIMIT;
  address.grh.traffic_class = class_of(settings->traffic_class, settings, is_roce);
  memcpy(address.grh.dgid.raw, rail->far.gid.bytes, GID_BYTES);
  return address;
}

ncclResult_t bundle_connect(struct bundle *bundle, const struct verbs_settings *settings,
                            const struct rail *rail, const uint32_t *numbers,
                            struct patience patience) {
  struct ibv_qp_attr receiving = {.qp_state = IBV_QPS_RTR,
                                  .ah_attr = address_of(rail, settings),
                                  .path_mtu = (enum ibv_mtu)rail_mtu(rail),
                                  .max_dest_rd_atomic = 1,
                                  .min_rnr_timer = NOT_READY_PAUSE};
  /* A peer that is stopped posts no receives, and is alive all the same. */
  struct ibv_qp_attr sending = {.qp_state = IBV_QPS_RTS,
                                .timeout = (uint8_t)settings->timeout,
                                .retry_cnt = (uint8_t)settings->retries,
                                .rnr_retry = RETRY_FOR_EVER,
                                .max_rd_atomic = 1};
  for (uint32_t pair = 0; pair < bundle->count; pair++) {
    receiving.dest_qp_num = numbers[pair];
    TRY(start_receiving(bundle, pair, receiving, patience));
    TRY(change(bundle, pair, sending,
               IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_SQ_PSN |
                   IBV_QP_MAX_QP_RD_ATOMIC,
               "make a queue pair ready to send"));
  }
  return ncclSuccess;
}

void bundle_close(struct bundle *bundle) {
  for (uint32_t pair = 0; pair < bundle->count; pair++) {
    if (bundle->pairs[pair]) ibverbs.destroy_qp(bundle->pairs[pair]);
  }
  if (bundle->completions) ibverbs.destroy_cq(bundle->completions);
  ibverbs_stop_listening(&bundle->ear);
  *bundle = (struct bundle){0};
}

ncclResult_t bundle_register(const struct bundle *bundle, char *start, size_t bytes,
                             unsigned access, struct ibv_mr **region) {
  *region = ibverbs.reg_mr_iova2(bundle->nic->domain, start, bytes, (uintptr_t)start,
                                 IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | access);
  return *region ? ncclSuccess : report_shortage(bundle->nic, "register memory", bytes);
}

void bundle_deregister(struct ibv_mr **region) {
  if (*region) ibverbs.dereg_mr(*region);
  *region = NULL;
}

static unsigned flags_of(const struct bundle *bundle, const struct write *write,
                         bool follows_flush) {
  bool is_inline = !write->is_flush && write->bytes > 0 && write->bytes <= bundle->inline_bytes;
  return (is_inline ? IBV_SEND_INLINE : 0U) | (follows_flush ? IBV_SEND_FENCE : 0U);
}

bool bundle_post(struct bundle *bundle, uint32_t pair, const struct write *writes, uint32_t count,
                 uint32_t tag, bool announces) {
  if (bundle_has_failed(bundle) || bundle->outstanding[pair] + count > bundle->depth) return false;
  struct ibv_sge parts[BUNDLE_MOST_WRITES];
  struct ibv_send_wr requests[BUNDLE_MOST_WRITES];
  for (uint32_t i = 0; i < count; i++) {
    const struct write *write = &writes[i];
    bool is_last = i + 1 == count;
    enum ibv_wr_opcode kind = is_last && announces ? IBV_WR_RDMA_WRITE_WITH_IMM : IBV_WR_RDMA_WRITE;
    parts[i] = (struct ibv_sge){(uintptr_t)write->local, write->bytes, write->region->lkey};
    requests[i] = (struct ibv_send_wr){
        .wr_id = (uint64_t)count << ID_WRITES_SHIFT | (uint64_t)pair << ID_PAIR_SHIFT | tag,
        .next = is_last ? NULL : &requests[i + 1],
        .sg_list = &parts[i],
        .num_sge = write->bytes > 0, /* to some NICs a length of zero means 2 GiB */
        .opcode = write->is_flush ? IBV_WR_RDMA_READ : kind,
        .send_flags = flags_of(bundle, write, i > 0 && writes[i - 1].is_flush) |
                      (is_last ? IBV_SEND_SIGNALED : 0U),
        .imm_data = htonl(tag),
        .wr.rdma = {write->remote.address, (uint32_t)write->remote.key}};
  }
  struct ibv_send_wr *refused = NULL;
  bundle->refusal = ibv_post_send(bundle->pairs[pair], requests, &refused);
  bundle->outstanding[pair] += count;
  return bundle->refusal == 0;
}

/* A queue pair that fails flushes its other requests, and those may come first. */
static void note_failure(struct bundle *bundle, const struct ibv_wc *completion) {
  if (bundle->status != IBV_WC_SUCCESS && bundle->status != IBV_WC_WR_FLUSH_ERR) return;
  bundle->status = completion->status;
  bundle->vendor_error = completion->vendor_err;
}

uint32_t bundle_poll(struct bundle *bundle, struct bundle_event events[BUNDLE_MOST_EVENTS]) {
  struct ibv_wc completions[BUNDLE_MOST_EVENTS];
  int found = ibv_poll_cq(bundle->completions, BUNDLE_MOST_EVENTS, completions);
  if (found < 0) bundle->refusal = EIO;
  uint32_t count = 0;
  for (int i = 0; i < found; i++) {
    const struct ibv_wc *each = &completions[i];
    uint32_t pair = (uint8_t)(each->wr_id >> ID_PAIR_SHIFT);
    uint32_t writes = (uint32_t)(each->wr_id >> ID_WRITES_SHIFT);
    if (each->status != IBV_WC_SUCCESS) {
      note_failure(bundle, each);
    } else if (writes > 0) {
      bundle->outstanding[pair] -= writes;
      events[count++] = (struct bundle_event){(uint32_t)each->wr_id, false};
    } else {
      post_receive(bundle, pair);
      events[count++] = (struct bundle_event){ntohl(each->imm_data), true};
    }
  }
  return count;
}

void bundle_hear(struct bundle *bundle) {
  bundle->happenings = ibverbs_hear(&bundle->ear);
}

static const char *meaning_of(enum ibv_wc_status status) {
  switch (status) {
    case IBV_WC_RETRY_EXC_ERR:
      return "the far port did not answer within NCCL_IB_TIMEOUT and NCCL_IB_RETRY_CNT";
    case IBV_WC_WR_FLUSH_ERR: return "the NIC or its driver has shut the queue pair down";
    case IBV_WC_LOC_PROT_ERR:
    case IBV_WC_REM_ACCESS_ERR:
    case IBV_WC_REM_OP_ERR: return "a NIC could not reach registered memory";
    case IBV_WC_REM_INV_REQ_ERR: return "the far NIC refused the packet";
    default: return "the kernel's log may say more";
  }
}

static void add_happenings(struct text *text, uint32_t happenings) {
  static const struct {
    enum ibv_event_type type;
    const char *words;
  } KINDS[] = {{IBV_EVENT_DEVICE_FATAL, "the device had a fatal error"},
               {IBV_EVENT_CQ_ERR, "the completion queue failed"},
               {IBV_EVENT_QP_FATAL, "a queue pair had a fatal error"},
               {IBV_EVENT_QP_REQ_ERR, "a queue pair got an invalid request"},
               {IBV_EVENT_QP_ACCESS_ERR, "a queue pair got a write that it may not make"},
               {IBV_EVENT_PORT_ERR, "the port went down"},
               {IBV_EVENT_PORT_ACTIVE, "the port came up"},
               {IBV_EVENT_LID_CHANGE, "the port's LID changed"},
               {IBV_EVENT_GID_CHANGE, "the port's GIDs changed"},
               {IBV_EVENT_PKEY_CHANGE, "the port's partition keys changed"}};
  const char *lead = ". Since the link was made, ";
  for (size_t i = 0; i < sizeof KINDS / sizeof *KINDS; i++) {
    if (!(happenings >> KINDS[i].type & 1)) continue;
    text_add(text, "%s%s", lead, KINDS[i].words);
    lead = ", and ";
  }
}

void bundle_describe_failure(struct text *text, const struct bundle *bundle) {
  const struct nic *nic = bundle->nic;
  text_add(text, "%s:%u ", nic->name, nic->port);
  if (bundle->status != IBV_WC_SUCCESS) {
    text_add(text, "reported \"%s\" (status %d, vendor error %#x): %s",
             ibverbs.wc_status_str(bundle->status), bundle->status, bundle->vendor_error,
             meaning_of(bundle->status));
  } else if (bundle->refusal) {
    text_add(text, "refused work: %s", strerror(bundle->refusal));
  } else {
    text_add(text, "has stopped working: the kernel's log may say more");
  }
  add_happenings(text, bundle->happenings);
  if (ibverbs_port(nic->domain, nic->port).state != IBV_PORT_ACTIVE)
    text_add(text, ". That port is down");
}
