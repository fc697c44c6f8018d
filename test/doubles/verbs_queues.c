/* The stand-in's queues. A queue pair has a thread that sends and one that answers, and its number
 * names the socket at which the second listens. */
#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "verbs_parts.h"

/* Less than the library wishes for. */
enum { MOST_INLINE = 100, BUSY_BYTES = 1000000, NUMBER_MASK = (1 << 24) - 1 };

pthread_mutex_t nic_lock = PTHREAD_MUTEX_INITIALIZER;

struct completions {
  struct ibv_cq cq;
  pthread_mutex_t lock;
  uint64_t added, taken;
  struct ibv_wc entries[];
};

struct work {
  struct ibv_send_wr request;
  struct ibv_sge part;
  char inline_data[MOST_INLINE];
};

struct packet {
  struct ibv_ah_attr address;
  enum ibv_mtu mtu;
  uint32_t source;
  struct work work;
};

struct pair {
  struct ibv_qp qp;
  struct ibv_qp_cap cap;
  struct ibv_qp_attr route;
  int listener, work_bell, stop_bell;
  pthread_t sender, answerer;
  struct work *works;
  uint64_t *receives;
  uint64_t bytes_sent;
  atomic_uint posted, done, receives_posted, receives_used;
};

static void *allocate(size_t bytes) {
  void *memory = calloc(1, bytes + 1);
  if (!memory) abort();
  return memory;
}

struct ibv_cq *ibv_create_cq(struct ibv_context *context, int cqe, void *cq_context,
                             struct ibv_comp_channel *channel, int) {
  struct completions *queue = allocate(sizeof *queue + (size_t)cqe * sizeof(struct ibv_wc));
  queue->cq =
      (struct ibv_cq){.context = context, .channel = channel, .cq_context = cq_context, .cqe = cqe};
  pthread_mutex_init(&queue->lock, NULL);
  COUNT(objects, 1);
  return &queue->cq;
}

int ibv_destroy_cq(struct ibv_cq *cq) {
  free(cq);
  COUNT(objects, -1);
  return 0;
}

static void complete(struct ibv_cq *cq, struct ibv_wc completion) {
  struct completions *queue = (struct completions *)cq;
  pthread_mutex_lock(&queue->lock);
  if (queue->added - queue->taken == (uint64_t)cq->cqe) abort();
  queue->entries[queue->added++ % (uint64_t)cq->cqe] = completion;
  pthread_mutex_unlock(&queue->lock);
}

int queue_poll(struct ibv_cq *cq, int most, struct ibv_wc *completions) {
  struct completions *queue = (struct completions *)cq;
  int count = 0;
  pthread_mutex_lock(&queue->lock);
  while (count < most && queue->taken < queue->added)
    completions[count++] = queue->entries[queue->taken++ % (uint64_t)cq->cqe];
  pthread_mutex_unlock(&queue->lock);
  return count;
}

/* False once the queue pair is being destroyed. */
static bool await(const struct pair *pair, int fd, short events, int milliseconds) {
  struct pollfd watched[] = {{pair->stop_bell, POLLIN, 0}, {fd, events, 0}};
  while (poll(watched, 2, milliseconds) < 0) continue;
  return !watched[0].revents;
}

static bool carry(const struct pair *pair, int fd, void *data, size_t bytes, bool sends) {
  for (size_t at = 0; at < bytes;) {
    char *rest = (char *)data + at;
    ssize_t moved = sends ? send(fd, rest, bytes - at, MSG_DONTWAIT | MSG_NOSIGNAL)
                          : recv(fd, rest, bytes - at, MSG_DONTWAIT);
    if (moved > 0) {
      at += (size_t)moved;
    } else if (moved == 0 || errno != EAGAIN || !await(pair, fd, sends ? POLLOUT : POLLIN, -1)) {
      return false;
    }
  }
  return true;
}

static struct sockaddr_un name_of(uint32_t number) {
  struct sockaddr_un name = {.sun_family = AF_UNIX};
  snprintf(name.sun_path + 1, sizeof name.sun_path - 1, "lockstep-verbs-stand-in-%u", number);
  return name;
}

static enum ibv_wc_status serve(struct pair *pair, const struct packet *packet, char *data) {
  const struct ibv_send_wr *request = &packet->work.request;
  pthread_mutex_lock(&nic_lock);
  bool is_ready = pair->qp.state >= IBV_QPS_RTR;
  pthread_mutex_unlock(&nic_lock);
  if (!is_ready || packet->source != pair->route.dest_qp_num ||
      !device_is_addressed(pair->qp.context, &packet->address))
    return IBV_WC_RETRY_EXC_ERR;
  if (packet->mtu != pair->route.path_mtu) return IBV_WC_REM_INV_REQ_ERR;
  bool reads = request->opcode == IBV_WR_RDMA_READ;
  if (!region_copy(pair->qp.pd, request->wr.rdma.rkey, request->wr.rdma.remote_addr, data,
                   packet->work.part.length,
                   reads ? IBV_ACCESS_REMOTE_READ : IBV_ACCESS_REMOTE_WRITE))
    return IBV_WC_REM_ACCESS_ERR;
  if (request->opcode != IBV_WR_RDMA_WRITE_WITH_IMM) return IBV_WC_SUCCESS;
  while (pair->receives_used == pair->receives_posted) {
    if (!await(pair, -1, 0, 1)) return IBV_WC_RETRY_EXC_ERR;
  }
  struct ibv_wc arrival = {.wr_id = pair->receives[pair->receives_used % pair->cap.max_recv_wr],
                           .opcode = IBV_WC_RECV_RDMA_WITH_IMM,
                           .imm_data = request->imm_data};
  pair->receives_used++;
  complete(pair->qp.recv_cq, arrival);
  return IBV_WC_SUCCESS;
}

static void *answer(void *context) {
  struct pair *pair = context;
  if (!await(pair, pair->listener, POLLIN, -1)) return NULL;
  int fd = accept4(pair->listener, NULL, NULL, SOCK_CLOEXEC);
  struct packet packet;
  for (bool goes_on = true; goes_on && carry(pair, fd, &packet, sizeof packet, false);) {
    size_t bytes = packet.work.part.length;
    size_t back = packet.work.request.opcode == IBV_WR_RDMA_READ ? bytes : 0;
    char *data = allocate(bytes);
    goes_on = carry(pair, fd, data, bytes - back, false);
    enum ibv_wc_status status = goes_on ? serve(pair, &packet, data) : IBV_WC_GENERAL_ERR;
    goes_on = carry(pair, fd, &status, sizeof status, true) && carry(pair, fd, data, back, true);
    free(data);
  }
  close(fd);
  return NULL;
}

static enum ibv_wc_status perform(struct pair *pair, int fd, const struct work *work, char *data) {
  const struct ibv_sge *part = &work->part;
  size_t back = work->request.opcode == IBV_WR_RDMA_READ ? part->length : 0;
  if (has_fault(STAND_IN_SILENT)) await(pair, -1, 0, -1);
  if (has_fault(STAND_IN_SILENT) || has_fault(STAND_IN_CUT)) return IBV_WC_RETRY_EXC_ERR;
  if (work->request.send_flags & IBV_SEND_INLINE) {
    memcpy(data, work->inline_data, part->length);
    COUNT(inline_writes, 1);
  } else if (!region_copy(pair->qp.pd, part->lkey, part->addr, data, part->length - back, 0)) {
    return IBV_WC_LOC_PROT_ERR;
  }
  if (has_fault(STAND_IN_DAMAGES) && part->length > MOST_INLINE) data[MOST_INLINE] ^= 1;
  COUNT(reads, back > 0);
  COUNT(bytes_sent[device_index(pair->qp.context)], part->length);
  COUNT(busy_pairs, pair->bytes_sent < BUSY_BYTES && pair->bytes_sent + part->length >= BUSY_BYTES);
  pair->bytes_sent += part->length;
  struct packet packet = {pair->route.ah_attr, pair->route.path_mtu, pair->qp.qp_num, *work};
  if (has_fault(STAND_IN_WRONG_CHANNEL)) packet.work.request.imm_data = UINT32_MAX;
  enum ibv_wc_status status = IBV_WC_SUCCESS;
  if (!carry(pair, fd, &packet, sizeof packet, true) ||
      !carry(pair, fd, data, part->length - back, true) ||
      !carry(pair, fd, &status, sizeof status, false) || !carry(pair, fd, data, back, false))
    return IBV_WC_RETRY_EXC_ERR;
  if (status != IBV_WC_SUCCESS) return status;
  return region_copy(pair->qp.pd, part->lkey, part->addr, data, back, IBV_ACCESS_LOCAL_WRITE)
             ? IBV_WC_SUCCESS
             : IBV_WC_LOC_PROT_ERR;
}

static void *send_all(void *context) {
  struct pair *pair = context;
  int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
  if (fd < 0) abort();
  bool has_failed = false;
  for (eventfd_t rings; await(pair, pair->work_bell, POLLIN, -1);) {
    eventfd_read(pair->work_bell, &rings);
    while (pair->done != pair->posted) {
      struct sockaddr_un far = name_of(pair->route.dest_qp_num);
      bool is_lost = pair->done == 0 && connect(fd, (struct sockaddr *)&far, sizeof far) != 0;
      struct work work = pair->works[pair->done % pair->cap.max_send_wr];
      char *data = allocate(work.part.length);
      enum ibv_wc_status status = has_failed ? IBV_WC_WR_FLUSH_ERR
                                  : is_lost  ? IBV_WC_RETRY_EXC_ERR
                                             : perform(pair, fd, &work, data);
      free(data);
      pair->done++;
      has_failed = status != IBV_WC_SUCCESS;
      if (has_failed || work.request.send_flags & IBV_SEND_SIGNALED)
        complete(pair->qp.send_cq, (struct ibv_wc){.wr_id = work.request.wr_id, .status = status});
    }
  }
  close(fd);
  return NULL;
}

int queue_post_send(struct ibv_qp *qp, struct ibv_send_wr *request, struct ibv_send_wr **refused) {
  struct pair *pair = (struct pair *)qp;
  for (; (*refused = request); request = request->next) {
    if (qp->state != IBV_QPS_RTS) return EINVAL;
    if (pair->posted - pair->done == pair->cap.max_send_wr) return ENOMEM;
    struct work *work = &pair->works[pair->posted % pair->cap.max_send_wr];
    *work = (struct work){.request = *request};
    if (request->num_sge > 0) work->part = *request->sg_list;
    if (request->send_flags & IBV_SEND_INLINE) {
      if (work->part.length > pair->cap.max_inline_data) return EINVAL;
      if (request->num_sge > 0)
        memcpy(work->inline_data, (void *)work->part.addr, work->part.length);
    }
    pair->posted++;
  }
  return eventfd_write(pair->work_bell, 1);
}

int queue_post_receive(struct ibv_qp *qp, struct ibv_recv_wr *request,
                       struct ibv_recv_wr **refused) {
  struct pair *pair = (struct pair *)qp;
  for (; (*refused = request); request = request->next) {
    if (qp->state == IBV_QPS_RESET) return EINVAL;
    if (pair->receives_posted - pair->receives_used == pair->cap.max_recv_wr) return ENOMEM;
    pair->receives[pair->receives_posted % pair->cap.max_recv_wr] = request->wr_id;
    pair->receives_posted++;
  }
  return 0;
}

static void take_number(struct pair *pair) {
  static atomic_uint made;
  for (;;) {
    pair->qp.qp_num = (((uint32_t)getpid() << 10) + made++) & NUMBER_MASK;
    struct sockaddr_un name = name_of(pair->qp.qp_num);
    if (bind(pair->listener, (struct sockaddr *)&name, sizeof name) == 0) return;
    if (errno != EADDRINUSE) abort();
  }
}

struct ibv_qp *ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *qp_init_attr) {
  const struct ibv_qp_init_attr *wishes = qp_init_attr;
  errno = EINVAL;
  if (wishes->qp_type != IBV_QPT_RC || wishes->cap.max_inline_data > MOST_INLINE) return NULL;
  struct pair *pair = allocate(sizeof *pair);
  pair->qp = (struct ibv_qp){.context = pd->context,
                             .qp_context = wishes->qp_context,
                             .pd = pd,
                             .send_cq = wishes->send_cq,
                             .recv_cq = wishes->recv_cq};
  pair->cap = wishes->cap;
  pair->works = allocate(pair->cap.max_send_wr * sizeof *pair->works);
  pair->receives = allocate(pair->cap.max_recv_wr * sizeof *pair->receives);
  pair->work_bell = eventfd(0, EFD_CLOEXEC);
  pair->stop_bell = eventfd(0, EFD_CLOEXEC);
  pair->listener = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
  if (pair->listener < 0) abort();
  take_number(pair);
  if (listen(pair->listener, 1) != 0 || pthread_create(&pair->sender, NULL, send_all, pair) != 0 ||
      pthread_create(&pair->answerer, NULL, answer, pair) != 0)
    abort();
  COUNT(objects, 1);
  return &pair->qp;
}

/* The fields that the manual requires for each step of a reliable queue pair. */
static int modify(struct ibv_qp *qp, const struct ibv_qp_attr *attr, int attr_mask) {
  static const int REQUIRED[] = {
      [IBV_QPS_INIT] = IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS,
      [IBV_QPS_RTR] = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                      IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
      [IBV_QPS_RTS] = IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC | IBV_QP_RETRY_CNT |
                      IBV_QP_RNR_RETRY | IBV_QP_TIMEOUT};
  enum ibv_qp_state next = attr->qp_state;
  if (next != qp->state + 1 || next > IBV_QPS_RTS || attr_mask != (REQUIRED[next] | IBV_QP_STATE))
    return EINVAL;
  if (next == IBV_QPS_RTR && attr->path_mtu > device_port(qp->context).active_mtu) return EINVAL;
  if (next == IBV_QPS_RTR && stand_in.unresolved > 0) {
    stand_in.unresolved--;
    return ETIMEDOUT;
  }
  if (next == IBV_QPS_INIT) stand_in.pkey_index = attr->pkey_index;
  if (next == IBV_QPS_RTR) stand_in.route = ((struct pair *)qp)->route = *attr;
  if (next == IBV_QPS_RTS) stand_in.timing = *attr;
  stand_in.latest_pair = qp;
  qp->state = next;
  return 0;
}

int ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int attr_mask) {
  pthread_mutex_lock(&nic_lock);
  int failure = modify(qp, attr, attr_mask);
  pthread_mutex_unlock(&nic_lock);
  return failure;
}

int ibv_destroy_qp(struct ibv_qp *qp) {
  struct pair *pair = (struct pair *)qp;
  eventfd_write(pair->stop_bell, 1);
  pthread_join(pair->sender, NULL);
  pthread_join(pair->answerer, NULL);
  close(pair->listener);
  close(pair->work_bell);
  close(pair->stop_bell);
  free(pair->works);
  free(pair->receives);
  free(pair);
  COUNT(objects, -1);
  return 0;
}
