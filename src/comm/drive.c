#include "comm/drive.h"

#include "comm/collective.h"
#include "comm/mail.h"
#include "control/trace.h"
#include "host/backoff.h"
#include "host/courier.h"

static bool is_left(const struct queue *queue) {
  return !queue->comm->gpu && queue->next < queue->count && queue->result == ncclSuccess;
}

static enum host_state advance_collective(struct queue *queue) {
  if (!queue->is_running) {
    if (!collective_begin(&queue->requests[queue->next])) return HOST_DONE;
    if (queue->comm->trace) trace_start_collective(queue->comm->trace);
  }
  return host_advance(queue->comm->host);
}

static enum host_state advance_transfers(struct queue *queue) {
  if (!queue->is_running) {
    mail_begin(queue->comm);
    if (queue->comm->trace) trace_start_transfers(queue->comm->trace);
  }
  return host_courier_advance(queue->comm->mail->host);
}

/* Says whether anything moved. */
static bool advance(struct queue *queue) {
  if (!queue_is_well(queue)) return true;
  bool is_collective = queue->next < queue->collectives;
  enum host_state state = is_collective ? advance_collective(queue) : advance_transfers(queue);
  queue->is_running = state != HOST_DONE;
  if (state == HOST_DONE && queue->comm->trace) trace_end(queue->comm->trace);
  if (state == HOST_DONE) queue->next = is_collective ? queue->next + 1 : queue->count;
  return state != HOST_BLOCKED;
}

static void note_waiting(const struct queue *queue) {
  if (queue->next < queue->collectives) {
    host_note_waiting(queue->comm->host);
  } else {
    host_courier_note_waiting(queue->comm->mail->host);
  }
}

void drive_all(struct queue *queues, size_t count) {
  struct queue *end = queues + count;
  for (struct backoff backoff = {0};;) {
    bool moved = false;
    bool any_left = false;
    for (struct queue *queue = queues; queue < end; queue++) {
      moved |= is_left(queue) && advance(queue);
      any_left |= is_left(queue);
    }
    if (!any_left) return;
    if (moved) backoff = (struct backoff){0};
    if (moved || !backoff_pause(&backoff, queues->comm->is_crowded)) continue;
    for (const struct queue *queue = queues; queue < end; queue++) {
      if (is_left(queue)) note_waiting(queue);
    }
  }
}
