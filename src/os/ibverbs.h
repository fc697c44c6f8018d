/* libibverbs and its devices, opened at run time so that the library loads on machines without
 * them. Posting and polling are inline in its header, and need no symbol. */
#pragma once

#include <infiniband/verbs.h>

#include "base/error.h"

#define IBVERBS_FUNCTIONS(X) \
  X(ack_async_event)         \
  X(alloc_pd)                \
  X(create_cq)               \
  X(create_qp)               \
  X(dereg_mr)                \
  X(destroy_cq)              \
  X(destroy_qp)              \
  X(fork_init)               \
  X(get_async_event)         \
  X(get_device_list)         \
  X(modify_qp)               \
  X(open_device)             \
  X(query_port)              \
  X(reg_mr_iova2)            \
  X(wc_status_str)

struct ibverbs_library {
#define X(name) typeof(ibv_##name) *(name);
  IBVERBS_FUNCTIONS(X)
#undef X
  typeof(_ibv_query_gid_ex) *query_gid;
  typeof(ibv_reg_dmabuf_mr) *reg_dmabuf_mr; /* NULL in older releases */
};

/* Valid once ibverbs_load has succeeded. */
extern struct ibverbs_library ibverbs;

/* The process's first success decides which library it has. An empty `path` means the system's.
 * `devices` ends with NULL, and is empty for as long as they cannot be listed. */
ncclResult_t ibverbs_load(const char *path, struct ibv_device ***devices);

/* The protection domain that all of the process's links on `device` share. It is never closed. */
ncclResult_t ibverbs_open(struct ibv_device *device, struct ibv_pd **domain);

/* All zero if the port does not exist, or the device has gone since it was opened. */
struct ibv_port_attr ibverbs_port(const struct ibv_pd *domain, uint8_t port);
