#include "transport/strand.h"

#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "os/descriptor.h"
#include "os/socket.h"

ncclResult_t strand_open(struct strand *strand, struct relay *relay, uint32_t first_channel,
                         uint32_t stride) {
  const struct plan *plan = relay->plan;
  *strand =
      (struct strand){.relay = relay, .first_channel = first_channel, .stride = stride, .fd = -1};
  strand->unflagged =
      calloc(divide_up(plan->channels, stride) + 1, plan->shape.capacity[PROTOCOL_LL]);
  return strand->unflagged ? ncclSuccess : error_system("cannot allocate memory");
}

void strand_close(struct strand *strand) {
  descriptor_close(&strand->fd);
  free(strand->unflagged);
}

static char *unflagged(const struct strand *strand, size_t index) {
  return strand->unflagged + index * strand->relay->plan->shape.capacity[PROTOCOL_LL];
}

static void fill_batch(struct strand *strand) {
  struct batch *batch = &strand->batch;
  batch->count = batch->written = 0;
  for (uint32_t channel = strand->first_channel; channel < strand->relay->plan->channels;
       channel += strand->stride) {
    struct frame *frame = &batch->frames[batch->count / 2];
    char *data = unflagged(strand, 1 + batch->count / 2);
    if (!relay_next(strand->relay, channel, frame, &data)) continue;
    batch->parts[batch->count++] = (struct iovec){frame, relay_head_bytes(strand->relay)};
    batch->parts[batch->count++] = (struct iovec){data, frame_bytes(frame)};
  }
}

static void account_for(struct strand *strand, size_t bytes) {
  struct batch *batch = &strand->batch;
  strand->traffic.sent += bytes;
  for (; batch->written < batch->count; batch->written++) {
    struct iovec *part = &batch->parts[batch->written];
    if (bytes < part->iov_len) {
      *part = (struct iovec){(char *)part->iov_base + bytes, part->iov_len - bytes};
      return;
    }
    bytes -= part->iov_len;
    if (batch->written % 2 == 0) continue;
    const struct frame *frame = &batch->frames[batch->written / 2];
    relay_sent(strand->relay, frame);
    if (frame->has_slot) relay_release(strand->relay, frame->channel);
  }
}

static bool send_frames(struct strand *strand) {
  struct batch *batch = &strand->batch;
  if (!strand_has_backlog(strand)) fill_batch(strand);
  if (batch->count == 0 || strand->cannot_write) return false;
  struct msghdr message = {.msg_iov = &batch->parts[batch->written],
                           .msg_iovlen = batch->count - batch->written};
  ssize_t sent = socket_send_message(strand->fd, &message);
  /* A peer that has closed may still have frames waiting here, so only reading finds the end. */
  if (sent < 0) strand->cannot_write = !socket_would_block();
  if (sent > 0) account_for(strand, (size_t)sent);
  return sent > 0;
}

/* Reads on toward `wanted` bytes, and says whether they are all there. */
static bool read_into(struct strand *strand, char *target, size_t *done, size_t wanted,
                      bool *moved) {
  struct lookahead *ahead = &strand->ahead;
  size_t stored = smaller(ahead->filled - ahead->used, wanted - *done);
  memcpy(target + *done, ahead->bytes + ahead->used, stored);
  ahead->used += stored;
  *done += stored;
  if (*done == wanted || ahead->is_dry) return *done == wanted;

  struct iovec parts[] = {{target + *done, wanted - *done}, {ahead->bytes, sizeof ahead->bytes}};
  ssize_t got = readv(strand->fd, parts, 2);
  ahead->is_dry = got < (ssize_t)(parts[0].iov_len + parts[1].iov_len);
  if (got <= 0) {
    if (got == 0 || !socket_would_block()) strand->has_ended = true;
    return false;
  }
  *moved = true;
  strand->traffic.received += (size_t)got;
  size_t direct = smaller((size_t)got, parts[0].iov_len);
  *done += direct;
  ahead->used = 0;
  ahead->filled = (size_t)got - direct;
  return *done == wanted;
}

static bool receive_frames(struct strand *strand) {
  bool moved = false;
  struct frame *frame = &strand->arriving;
  strand->ahead.is_dry = false;
  while (!strand->has_ended && read_into(strand, (char *)frame, &strand->frame_read,
                                         relay_head_bytes(strand->relay), &moved)) {
    bool is_ours = frame->channel % strand->stride == strand->first_channel;
    char *data = is_ours ? relay_expect(strand->relay, frame, unflagged(strand, 0)) : NULL;
    if (!data) strand->has_ended = true;
    if (!data || !read_into(strand, data, &strand->data_read, frame_bytes(frame), &moved)) break;
    relay_deliver(strand->relay, frame, data);
    strand->frame_read = strand->data_read = 0;
  }
  return moved;
}

bool strand_progress(struct strand *strand) {
  bool sent = send_frames(strand);
  return receive_frames(strand) || sent;
}
