/* What the stand-in's files share. */
#pragma once

#include <pthread.h>

#include "verbs_stand_in.h"

enum { CARRYING_GID = 3 };

extern struct stand_in stand_in;

/* A NIC does one thing at a time. This also shows TSan an order that passes through the far host.
 */
extern pthread_mutex_t nic_lock;

#define COUNT(counter, amount) __atomic_add_fetch(&stand_in.counter, amount, __ATOMIC_RELAXED)

static inline bool has_fault(enum stand_in_fault fault) {
  return __atomic_load_n(&stand_in.fault, __ATOMIC_RELAXED) == (int)fault;
}

int device_index(const struct ibv_context *context);
struct ibv_port_attr device_port(const struct ibv_context *context);

/* Whether a packet with `address` that leaves some port arrives at this one. */
bool device_is_addressed(const struct ibv_context *context, const struct ibv_ah_attr *address);

/* Copies between `bytes` and registered memory, if the key and the range allow `access`. */
bool region_copy(const struct ibv_pd *domain, uint32_t key, uint64_t address, char *bytes,
                 size_t length, unsigned access);

int queue_poll(struct ibv_cq *cq, int most, struct ibv_wc *completions);
int queue_post_send(struct ibv_qp *qp, struct ibv_send_wr *request, struct ibv_send_wr **refused);
int queue_post_receive(struct ibv_qp *qp, struct ibv_recv_wr *request,
                       struct ibv_recv_wr **refused);
