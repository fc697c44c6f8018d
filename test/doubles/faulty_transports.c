/* In place of transport/list.c: real transports that harm this process's writes as the variable
 * FAULTY_WRITES says, which is "lost", "damaged" or unset. Host ranks get a P2P too, made of shared
 * memory, and hosts get a network that comes before TCP. With FAULTY_QUEUE set, a probe in mid-run
 * is held up for that many seconds, as its kernel could be. */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>

#include "base/error.h"
#include "os/descriptor.h"
#include "os/gpu_memory.h"
#include "os/memory.h"
#include "transport/p2p.h"
#include "transport/transport.h"

struct faulty {
  struct transport transport;
  const struct transport *real;
  struct faulty *twin; /* the same, but it damages */
};

static struct faulty gpu_p2p;
static struct faulty host_p2p;
static struct faulty network;

const struct transport *const TRANSPORTS[] = {
#if LOCKSTEP_CUDA
    &gpu_p2p.transport,
#endif
    &host_p2p.transport, &SHM_TRANSPORT, &network.transport, &SOCKET_TRANSPORT, NULL};

static bool writes_are(const char *fate) {
  const char *value = getenv("FAULTY_WRITES");
  return value && strcmp(value, fate) == 0;
}

/* Stands in for libc's, with which each of the library's threads begins. */
// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): libc's are reserved
int pthread_setname_np(pthread_t, const char *name) {
  int result = prctl(PR_SET_NAME, name);
  const char *seconds = strcmp(name, "lockstep retest") == 0 ? getenv("FAULTY_QUEUE") : NULL;
  if (seconds) clock_sleep(strtol(seconds, NULL, 10) * SECOND);
  return result;
}

static const struct faulty *faulty_of(const struct connection *connection) {
  return (const struct faulty *)connection->transport;
}

/* Where lost writes go. It lies behind the real transport's state. */
static struct memory *void_of(const struct connection *connection) {
  return (struct memory *)((char *)connection->state + faulty_of(connection)->real->state_bytes);
}

/* The probe asks for progress once it has written. One word amid its pattern becomes all ones. */
static bool damage(struct connection *connection) {
  static const uint64_t ones = UINT64_MAX;
  const struct transport *real = faulty_of(connection)->real;
  const struct plan *plan = connection->plan;
  struct link_ends ends = real->progress ? connection->proxy_ends : connection->ends;
  char *outbox = link_on_channel(ends, &plan->shape, plan->channels - 1).outbox;
  struct slot slot = link_slot(outbox, &plan->shape, LINK_PROBE_STEP);
  char *word = slot_data(slot, &plan->shape, PROTOCOL_SIMPLE) + 1000;
  if (LOCKSTEP_CUDA && real->fabric == FABRIC_GPU) {
    gpu_memory_copy(word, &ones, sizeof ones);
  } else {
    memcpy(word, &ones, sizeof ones);
  }
  return real->progress && real->progress(connection);
}

static ncclResult_t faulty_connect(struct connection *connection, struct handshake *handshake) {
  const struct faulty *faulty = faulty_of(connection);
  if (writes_are("damaged")) connection->transport = &faulty->twin->transport;
  TRY(faulty->real->connect(connection, handshake));
  /* As between GPUs, the monitor cannot read such links. */
  if (faulty == &host_p2p) connection->proxy_ends = (struct link_ends){0};
  if (!writes_are("lost")) return ncclSuccess;
  TRY(memory_create(void_of(connection), connection->gpu, plan_inbox_bytes(connection->plan),
                    NULL));
  connection->ends.outbox = void_of(connection)->executor;
  return ncclSuccess;
}

/* Kernels keep the addresses of their links, so writes can only begin to be lost in mid-run if
 * other memory takes the place of the peer's. */
static ncclResult_t faulty_resume(struct connection *connection, struct handshake *handshake) {
  const struct transport *real = faulty_of(connection)->real;
  TRY(real->resume(connection, handshake));
  if (!LOCKSTEP_CUDA || !writes_are("lost")) return ncclSuccess;
  size_t bytes = real->gpu_bytes(connection);
  struct gpu_memory outbox = {.address = connection->ends.outbox, .bytes = bytes, .mapped = bytes};
  int fd = -1;
  gpu_memory_vacate(&outbox);
  ncclResult_t result = gpu_memory_refill(&outbox, connection->gpu, &fd);
  descriptor_close(&fd);
  return result;
}

static void faulty_close(struct connection *connection) {
  memory_free(void_of(connection));
  faulty_of(connection)->real->close(connection);
}

static bool are_host_neighbours(const struct profile *a, const struct profile *b) {
  return a->host == b->host && !a->gpu.id && !b->gpu.id && !a->refuses_p2p && !b->refuses_p2p;
}

static bool are_apart(const struct profile *a, const struct profile *b) {
  return a->host != b->host;
}

static struct faulty wrap(const struct transport *real) {
  struct faulty faulty = {*real, real, NULL};
  faulty.transport.state_bytes += sizeof(struct memory);
  faulty.transport.connect = faulty_connect;
  faulty.transport.close = faulty_close;
  if (real->resume) faulty.transport.resume = faulty_resume;
  return faulty;
}

static void add_twin(struct faulty *faulty, struct faulty *twin) {
  *twin = *faulty;
  twin->transport.progress = damage;
  faulty->twin = twin;
}

__attribute__((constructor)) static void make_transports(void) {
  static struct faulty twins[3];
  if (LOCKSTEP_CUDA) gpu_p2p = wrap(&P2P_TRANSPORT);
  host_p2p = wrap(&SHM_TRANSPORT);
  host_p2p.transport.name = P2P_NAME;
  host_p2p.transport.advice = P2P_ADVICE;
  host_p2p.transport.reaches = are_host_neighbours;
  network = wrap(&SOCKET_TRANSPORT);
  network.transport.name = "NET/Faulty";
  network.transport.reaches = are_apart;
  add_twin(&gpu_p2p, &twins[0]);
  add_twin(&host_p2p, &twins[1]);
  add_twin(&network, &twins[2]);
}
