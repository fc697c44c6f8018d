/* TCP: one connection carries the frames of all channels, both ways. */
#include <errno.h>
#include <linux/sockios.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/uio.h>

#include "base/error.h"
#include "os/descriptor.h"
#include "os/dial.h"
#include "transport/relay.h"
#include "transport/transport.h"

/* Frames on their way out: at most one from each channel, written with one call where they fit. */
struct batch {
  struct frame frames[MAX_CHANNELS];
  struct iovec parts[2 * MAX_CHANNELS]; /* each frame, then its data */
  size_t count;                         /* of parts */
  size_t written;
};

/* A read asks for more than is needed, so that small frames come many to a call. */
struct lookahead {
  char bytes[16 << 10];
  size_t used;
  size_t filled;
  bool is_dry; /* the last read emptied the socket */
};

struct tcp {
  int fd;
  atomic_bool has_ended;
  bool cannot_write;
  struct traffic traffic;
  struct relay relay;
  char *unflagged; /* LL data: a slot's worth for each channel going out, and one coming in */
  struct batch batch;
  struct lookahead ahead;
  struct frame arriving;
  size_t frame_read;
  size_t data_read;
};

static char *unflagged(const struct tcp *tcp, uint32_t index) {
  return tcp->unflagged + (size_t)index * tcp->relay.plan->shape.capacity[PROTOCOL_LL];
}

static bool tcp_reaches(const struct profile *a, const struct profile *b) {
  (void)a;
  (void)b;
  return true;
}

static ncclResult_t tcp_connect(struct connection *connection, struct handshake *handshake) {
  struct tcp *tcp = connection->state;
  const struct plan *plan = connection->plan;
  tcp->fd = -1;
  tcp->unflagged = calloc(plan->channels + 1, plan->shape.capacity[PROTOCOL_LL]);
  if (!tcp->unflagged) return error_system("cannot allocate memory");
  TRY(relay_open(&tcp->relay, connection));
  return handshake_open_line(handshake, false, &tcp->fd);
}

static void tcp_hang_up(struct connection *connection) {
  struct tcp *tcp = connection->state;
  descriptor_close(&tcp->fd);
}

static void tcp_close(struct connection *connection) {
  struct tcp *tcp = connection->state;
  tcp_hang_up(connection);
  relay_close(&tcp->relay);
  free(tcp->unflagged);
}

static bool would_block(ssize_t result) {
  return result < 0 && (errno == EAGAIN || errno == EINTR);
}

static void fill_batch(struct tcp *tcp) {
  struct batch *batch = &tcp->batch;
  batch->count = batch->written = 0;
  for (uint32_t channel = 0; channel < tcp->relay.plan->channels; channel++) {
    struct frame *frame = &batch->frames[batch->count / 2];
    char *data = unflagged(tcp, channel);
    if (!relay_next(&tcp->relay, channel, frame, &data)) continue;
    batch->parts[batch->count++] = (struct iovec){frame, relay_head_bytes(&tcp->relay)};
    batch->parts[batch->count++] = (struct iovec){data, frame_bytes(frame)};
  }
}

static void account_for(struct tcp *tcp, size_t bytes) {
  struct batch *batch = &tcp->batch;
  tcp->traffic.sent += bytes;
  for (; batch->written < batch->count; batch->written++) {
    struct iovec *part = &batch->parts[batch->written];
    if (bytes < part->iov_len) {
      *part = (struct iovec){(char *)part->iov_base + bytes, part->iov_len - bytes};
      return;
    }
    bytes -= part->iov_len;
    if (batch->written % 2 == 0) continue;
    const struct frame *frame = &batch->frames[batch->written / 2];
    relay_sent(&tcp->relay, frame);
    if (frame->has_slot) relay_release(&tcp->relay, frame->channel);
  }
}

static bool send_frames(struct tcp *tcp) {
  struct batch *batch = &tcp->batch;
  if (batch->written == batch->count) fill_batch(tcp);
  if (batch->count == 0 || tcp->cannot_write) return false;
  struct msghdr message = {.msg_iov = &batch->parts[batch->written],
                           .msg_iovlen = batch->count - batch->written};
  ssize_t sent = sendmsg(tcp->fd, &message, MSG_NOSIGNAL);
  /* A peer that has closed may still have frames waiting here, so only reading finds the end. */
  if (sent < 0) tcp->cannot_write = !would_block(sent);
  if (sent > 0) account_for(tcp, (size_t)sent);
  return sent > 0;
}

/* Reads on toward `wanted` bytes, and says whether they are all there. */
static bool read_into(struct tcp *tcp, char *target, size_t *done, size_t wanted, bool *moved) {
  struct lookahead *ahead = &tcp->ahead;
  size_t stored = smaller(ahead->filled - ahead->used, wanted - *done);
  memcpy(target + *done, ahead->bytes + ahead->used, stored);
  ahead->used += stored;
  *done += stored;
  if (*done == wanted || ahead->is_dry) return *done == wanted;

  struct iovec parts[] = {{target + *done, wanted - *done}, {ahead->bytes, sizeof ahead->bytes}};
  ssize_t got = readv(tcp->fd, parts, 2);
  ahead->is_dry = got < (ssize_t)(parts[0].iov_len + parts[1].iov_len);
  if (got <= 0) {
    if (!would_block(got)) tcp->has_ended = true;
    return false;
  }
  *moved = true;
  tcp->traffic.received += (size_t)got;
  size_t direct = smaller((size_t)got, parts[0].iov_len);
  *done += direct;
  ahead->used = 0;
  ahead->filled = (size_t)got - direct;
  return *done == wanted;
}

static bool receive_frames(struct tcp *tcp) {
  bool moved = false;
  struct frame *frame = &tcp->arriving;
  tcp->ahead.is_dry = false;
  while (!tcp->has_ended &&
         read_into(tcp, (char *)frame, &tcp->frame_read, relay_head_bytes(&tcp->relay), &moved)) {
    char *data = relay_expect(&tcp->relay, frame, unflagged(tcp, tcp->relay.plan->channels));
    if (!data) tcp->has_ended = true;
    if (!data || !read_into(tcp, data, &tcp->data_read, frame_bytes(frame), &moved)) break;
    relay_deliver(&tcp->relay, frame, data);
    tcp->frame_read = tcp->data_read = 0;
  }
  return moved;
}

static bool tcp_progress(struct connection *connection) {
  bool sent = send_frames(connection->state);
  return receive_frames(connection->state) || sent;
}

/* Closing a socket that has unread credits resets it, which drops what is not acknowledged. */
static bool tcp_is_flushed(const struct connection *connection, bool acknowledged) {
  const struct tcp *tcp = connection->state;
  if (tcp->has_ended) return true;
  int queued = 0;
  if (acknowledged) ioctl(tcp->fd, SIOCOUTQ, &queued);
  return queued == 0 && relay_is_empty(&tcp->relay);
}

static bool tcp_has_ended(const struct connection *connection) {
  const struct tcp *tcp = connection->state;
  return tcp->has_ended;
}

static struct traffic tcp_count(const struct connection *connection) {
  const struct tcp *tcp = connection->state;
  struct traffic traffic = tcp->traffic;
  traffic.has_backlog = tcp->batch.written < tcp->batch.count;
  return traffic;
}

const struct transport SOCKET_TRANSPORT = {
    .name = "NET/Socket/0",
    .advice = DIAL_ADVICE,
    .fabric = FABRIC_NETWORK,
    .state_bytes = sizeof(struct tcp),
    .reaches = tcp_reaches,
    .connect = tcp_connect,
    .close = tcp_close,
    .progress = tcp_progress,
    .is_flushed = tcp_is_flushed,
    .has_ended = tcp_has_ended,
    .count = tcp_count,
    .hang_up = tcp_hang_up,
};
