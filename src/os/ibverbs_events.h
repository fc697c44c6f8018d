/* Asynchronous events of RDMA devices. A device has one queue of them for the whole process, so
 * whoever reads it deals them out to all whom they concern. */
#pragma once

#include "os/ibverbs.h"

/* The `qp_context` of queue pairs on one port, and the `cq_context` of their completion queue. */
struct ibverbs_ear {
  struct ibverbs_ear *next;
  struct ibv_context *device;
  uint8_t port;
  uint32_t heard; /* a bit for each enum ibv_event_type */
};

/* The ear hears what happens from now on, and must stay where it is. */
void ibverbs_listen(struct ibverbs_ear *ear, struct ibv_context *device, uint8_t port);

/* Once its queues are destroyed. Accepts a zeroed ear. */
void ibverbs_stop_listening(struct ibverbs_ear *ear);

/* All that it has heard so far. A system call, which never waits. */
uint32_t ibverbs_hear(struct ibverbs_ear *ear);
