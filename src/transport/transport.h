/* A transport gives two ranks their links: an inbox each, and a way to write the other's. */
#pragma once

#include "collectives/plan.h"
#include "os/contact.h"
#include "os/gpu.h"
#include "topo/tour.h"
#include "transport/handshake.h"
#include "transport/nics.h"

enum { HOST_NAME_BYTES = 64 };

/* What a rank tells all others before they connect. */
struct profile {
  uint64_t host;          /* equal for ranks that may share memory */
  uint64_t kernel;        /* equal for ranks that share cores */
  struct gpu_facts gpu;   /* all zero for a host rank */
  struct spot spot;       /* of that GPU */
  struct contact contact; /* where it awaits its peers */
  struct rdma_facts rdma;
  int32_t device;
  int32_t pid;
  uint8_t refuses_p2p;
  uint8_t refuses_shm;
  uint16_t warned; /* see comm/warned.h */
  char host_name[HOST_NAME_BYTES];
};

/* This rank's side of all its links with one peer. */
struct connection {
  const struct transport *transport;
  const struct plan *plan;
  const struct gpu *gpu;
  struct nics *nics;
  const struct profile *peer;
  bool is_late;      /* made after init */
  uint32_t hands;    /* how many more threads may run `progress` beside the proxy's, at any time */
  const char *route; /* the devices at both ends, this one first, in words; may be NULL */
  struct link_ends ends;
  struct link_ends proxy_ends; /* the same for the CPU, with a proxy or in shared memory */
  void *state;                 /* the transport's own, `state_bytes` of it, zeroed at first */
  struct connection *failed;   /* an earlier attempt that was set aside, or NULL */
};

/* What has passed between two proxies, at one end. */
struct traffic {
  uint64_t sent; /* bytes */
  uint64_t received;
  uint64_t has_backlog;  /* something is ready to be sent, and has not been */
  uint64_t is_unflushed; /* something has yet to reach the other host; proxy_count sets it */
};

struct transport {
  const char *name;
  const char *advice; /* what to check when it reaches a peer but does not work */
  enum fabric fabric;
  enum network_choice network; /* the NCCL_NET that allows no fallback from it, if any */
  size_t state_bytes;

  /* Pure and symmetric, so that both ends, and all other ranks, get the same answer. */
  bool (*reaches)(const struct profile *a, const struct profile *b);
  /* Runs at both ends at once, and fills connection->ends. */
  ncclResult_t (*connect)(struct connection *connection, struct handshake *handshake);
  /* Frees the links' memory, which may wait for the GPU. Accepts a half-built connection. */
  void (*close)(struct connection *connection);

  /* These are for transports whose slots the proxy moves, and NULL for the others. */

  /* Moves what it can without waiting, and says whether that was anything. */
  bool (*progress)(struct connection *connection);
  /* Whether every posted slot has left this process or, with `acknowledged`, reached the peer's. */
  bool (*is_flushed)(const struct connection *connection, bool acknowledged);
  /* Whether nothing more can arrive. Any thread may ask. */
  bool (*has_ended)(const struct connection *connection);
  /* What has broken the links while both ends lived, or NULL. Any thread may ask. Optional. */
  const char *(*fault)(const struct connection *connection);
  /* Just after a `progress` that moved nothing. */
  struct traffic (*count)(const struct connection *connection);
  /* Lets the peer see the end, without waiting for anything. */
  void (*hang_up)(struct connection *connection);

  /* These are for transports whose links are in GPU memory, and NULL for the others. */

  size_t (*gpu_bytes)(const struct connection *connection);
  /* Once both ends are idle: frees that memory, but keeps its addresses and its contents. */
  ncclResult_t (*suspend)(struct connection *connection);
  /* Runs at both ends at once. */
  ncclResult_t (*resume)(struct connection *connection, struct handshake *handshake);
};

/* Best first, and NULL at the end. The last one reaches every peer. */
extern const struct transport *const TRANSPORTS[];

extern const struct transport P2P_TRANSPORT;
extern const struct transport SHM_TRANSPORT;
extern const struct transport VERBS_TRANSPORT;
extern const struct transport SOCKET_TRANSPORT;

/* The best transport that reaches from one to the other. */
const struct transport *transport_between(const struct profile *a, const struct profile *b);

/* Makes room for another attempt where freeing this one could wait for a kernel. Its memory stays
 * until transport_close. */
ncclResult_t transport_set_aside(struct connection *connection);

/* Accepts a connection that was never made. */
void transport_close(struct connection *connection);
