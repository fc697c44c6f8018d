/* A stand-in for libibverbs, whose NICs are threads that talk over local sockets. It checks keys,
 * bounds, queue depths, addresses and MTUs, reads a source only when its turn comes, and keeps no
 * order between queue pairs. Variables describe the host:
 *
 *   STAND_IN_NICS   names, separated by commas. "ib..." is InfiniBand, "efa..." is EFA, "down..."
 *                   has no cable, "old..." is InfiniBand and does not say so, "gone..." answers
 *                   no query, and "slow..." is RoCE at a quarter of the speed and MTU; all others
 *                   are RoCE. With "!", the devices cannot be listed
 *   STAND_IN_GPU    "dmabuf" or "peermem": how it takes GPU memory. Unset, it takes none
 *
 * A RoCE port has GIDs 0 and 1 (link-local, v1 and v2), and 2 and 3 (IPv4). Only 3 carries packets.
 */
#pragma once

#include <infiniband/verbs.h>

enum { STAND_IN_MOST_NICS = 8 };

enum stand_in_fault {
  STAND_IN_SOUND,
  STAND_IN_CUT,           /* sends run out of retries */
  STAND_IN_SILENT,        /* sends never complete */
  STAND_IN_NO_LOCKING,    /* registration fails */
  STAND_IN_DROPS_AT_GPU,  /* writes to GPU memory are acknowledged and lost */
  STAND_IN_DAMAGES,       /* a bit of each large write flips */
  STAND_IN_WRONG_CHANNEL, /* immediate data is all ones */
};

/* The process's, under the symbol `stand_in`. */
struct stand_in {
  int fault;
  int unresolved;             /* so many more searches for a next hop time out */
  struct ibv_qp_attr route;   /* the last that made a queue pair ready to receive */
  struct ibv_qp_attr timing;  /* and to send */
  struct ibv_qp *latest_pair; /* to be changed */
  int open_events;            /* raised, and not acknowledged */
  int pkey_index;
  int registrations; /* ever */
  int objects;       /* queues and regions that exist */
  long inline_writes;
  long reads;
  int busy_pairs; /* queue pairs that have ever sent a megabyte */
  long bytes_sent[STAND_IN_MOST_NICS];
};

/* An asynchronous event of the first device, which must be open. IBV_EVENT_QP_FATAL is for
 * `latest_pair`. */
void stand_in_raise(enum ibv_event_type type, int port);
