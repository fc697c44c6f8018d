#include "os/ibverbs_events.h"

#include <pthread.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct ibverbs_ear *ears;

static void forget_in_child(void) {
  pthread_mutex_init(&lock, NULL);
  ears = NULL;
}

__attribute__((constructor)) static void watch_forks(void) {
  pthread_atfork(NULL, NULL, forget_in_child);
}

static bool concerns(const struct ibv_async_event *event, const struct ibverbs_ear *ear) {
  switch (event->event_type) {
    case IBV_EVENT_DEVICE_FATAL: return true;
    case IBV_EVENT_CQ_ERR: return event->element.cq->cq_context == ear;
    case IBV_EVENT_QP_FATAL:
    case IBV_EVENT_QP_REQ_ERR:
    case IBV_EVENT_QP_ACCESS_ERR: return event->element.qp->qp_context == ear;
    case IBV_EVENT_PORT_ERR:
    case IBV_EVENT_PORT_ACTIVE:
    case IBV_EVENT_LID_CHANGE:
    case IBV_EVENT_GID_CHANGE:
    case IBV_EVENT_PKEY_CHANGE: return event->element.port_num == ear->port;
    default: return false;
  }
}

/* A queue cannot be destroyed between the reading of its event and the acknowledgement. */
static void deal_out(struct ibv_context *device) {
  struct ibv_async_event event;
  while (ibverbs.get_async_event(device, &event) == 0) {
    for (struct ibverbs_ear *ear = ears; ear; ear = ear->next) {
      if (ear->device == device && concerns(&event, ear)) ear->heard |= 1U << event.event_type;
    }
    ibverbs.ack_async_event(&event);
  }
}

void ibverbs_listen(struct ibverbs_ear *ear, struct ibv_context *device, uint8_t port) {
  pthread_mutex_lock(&lock);
  deal_out(device);
  *ear = (struct ibverbs_ear){.next = ears, .device = device, .port = port};
  ears = ear;
  pthread_mutex_unlock(&lock);
}

void ibverbs_stop_listening(struct ibverbs_ear *ear) {
  pthread_mutex_lock(&lock);
  struct ibverbs_ear **link = &ears;
  while (*link && *link != ear) link = &(*link)->next;
  if (*link) *link = ear->next;
  pthread_mutex_unlock(&lock);
}

uint32_t ibverbs_hear(struct ibverbs_ear *ear) {
  pthread_mutex_lock(&lock);
  deal_out(ear->device);
  uint32_t heard = ear->heard;
  pthread_mutex_unlock(&lock);
  return heard;
}
