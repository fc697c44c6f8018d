/* A communicator: one rank's part in a job, and the owner of everything below. */
#pragma once

#include <stdatomic.h>

#include "base/error.h"
#include "collectives/choice.h"
#include "collectives/place.h"
#include "control/monitor.h"
#include "os/memory.h"
#include "transport/proxy.h"

#define COMM_MAGIC UINT64_C(0x706574736b636f6c)

enum { CHOICE_BITS = 5 };

enum standing {
  STANDING_FORMING, /* until init succeeds: only the fields of life.h and standing.h may be used */
  STANDING_OPEN,
  STANDING_FINALIZED,
  STANDING_REVOKED,
};

struct ncclComm {
  _Atomic uint64_t magic; /* COMM_MAGIC for as long as the program holds it */
  uint32_t rank;
  uint32_t ranks;
  uint64_t job_id;
  struct settings settings;
  struct gpu *gpu; /* NULL on a host rank */

  /* Fixed by init. */
  struct plan plan;
  struct place place;
  struct peer_list peers;
  struct nics nics;
  bool is_crowded; /* this host has more ranks than cores */
  int controls[MAX_PEERS];
  struct connection connections[MAX_PEERS];
  struct memory status; /* a struct status, then scratch for the probe */
  struct proxy *proxy;
  struct monitor *monitor;
  struct journal journal;
  struct trace *trace; /* NULL without LOCKSTEP_TRACE */
  struct host *host;   /* one executor or the other */
  struct device *device;
  struct profile *profiles; /* of all ranks */
  struct porter *porter;
  struct mail *mail;
  struct windows *windows;
  struct staging *staging;
  struct operators *operators;
  struct family *family;

  /* For the thread that makes calls. */
  uint64_t calls;
  uint32_t empty_calls;                    /* since the last that had data */
  struct choice choices[1 << CHOICE_BITS]; /* for recent sizes, by a hash: programs repeat them */
  struct call shaped;                      /* the last whose task the host executor holds */

  /* See standing.h. */
  _Atomic enum standing standing;
  atomic_bool is_halted; /* its calls have been told to leave */
  atomic_bool is_suspended;
  _Atomic ncclResult_t verdict;
  char verdict_text[ERROR_TEXT_BYTES];

  /* See life.h. */
  atomic_uint holds;
  atomic_uint chores;    /* that go on in the background */
  atomic_bool is_unborn; /* a child made in the background, until its first use */
  int alarm;             /* a bell that Abort rings, to end what its chores wait for */
  enum departure departure;
  struct ncclComm *next;
};

static inline struct status *comm_status(const struct ncclComm *comm) {
  return (struct status *)comm->status.host;
}

static inline int comm_device(const struct ncclComm *comm) {
  return comm->gpu ? comm->gpu->device : -1;
}
