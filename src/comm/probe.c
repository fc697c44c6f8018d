#include "comm/probe.h"

#include <string.h>

#include "base/digest.h"
#include "base/error.h"
#include "device/executor.h"
#include "host/backoff.h"

/* The smallest that a slot can be. */
enum { PATTERN_BYTES = 4 << 10 };

/* A slot's image, in memory that both the CPU and the executor reach. */
struct image {
  struct flagged_signature signature;
  uint64_t pattern[PATTERN_BYTES / sizeof(uint64_t)];
};

struct probe {
  const struct ncclComm *comm;
  struct connection *connection;
  struct link_ends ends;
  struct device *device; /* NULL if the CPU does the copying */
  struct image *image;
  char *image_for_executor;
};

static ncclResult_t copy(const struct probe *probe, char *target, const char *source,
                         size_t bytes) {
  if (LOCKSTEP_CUDA && probe->device) return device_copy(probe->device, target, source, bytes);
  memcpy(target, source, bytes);
  return ncclSuccess;
}

static void turn_proxy(const struct probe *probe) {
  if (probe->connection->transport->progress)
    probe->connection->transport->progress(probe->connection);
}

/* The last slot of the last channel, far into the inbox. */
static struct slot slot_in(const struct probe *probe, bool outbox) {
  const struct plan *plan = probe->connection->plan;
  struct link_ends link = link_on_channel(probe->ends, &plan->shape, plan->channels - 1);
  return link_slot(outbox ? link.outbox : link.inbox, &plan->shape, LINK_PROBE_STEP);
}

static void draw(const struct probe *probe, struct image *image, uint32_t sender) {
  struct signature signature = signature_of(&(struct call){.root = sender}, PROTOCOL_SIMPLE);
  signature_store(&image->signature, signature_for_slot(signature, 0, PATTERN_BYTES),
                  link_flag(LINK_PROBE_STEP));
  uint64_t word = probe->comm->job_id + sender;
  for (size_t i = 0; i < PATTERN_BYTES / sizeof word; i++)
    image->pattern[i] = word = digest_add(word, &(uint8_t){(uint8_t)i}, 1);
}

static ncclResult_t send_pattern(const struct probe *probe) {
  struct slot slot = slot_in(probe, true);
  draw(probe, probe->image, probe->comm->rank);
  TRY(copy(probe, slot_data(slot, &probe->connection->plan->shape, PROTOCOL_SIMPLE),
           probe->image_for_executor + offsetof(struct image, pattern), PATTERN_BYTES));
  TRY(copy(probe, slot.start, probe->image_for_executor, sizeof(struct flagged_signature)));
  turn_proxy(probe);
  return ncclSuccess;
}

/* The peer has sent already, so a path through memory needs only one look. */
static ncclResult_t await_signature(const struct probe *probe, const struct image *expected,
                                    struct patience patience) {
  for (struct backoff backoff = {0};; backoff_pause(&backoff, true)) {
    turn_proxy(probe);
    TRY(copy(probe, probe->image_for_executor, slot_in(probe, false).start,
             sizeof expected->signature));
    if (memcmp(&probe->image->signature, &expected->signature, sizeof expected->signature) == 0)
      return ncclSuccess;
    if (!probe->connection->transport->progress || socket_check_patience(patience) != ncclSuccess) {
      return error_set(ncclSystemError, "a test pattern was sent but did not arrive");
    }
  }
}

static ncclResult_t receive_pattern(const struct probe *probe, const struct handshake *handshake) {
  struct image expected;
  draw(probe, &expected, handshake->peer);
  TRY(await_signature(probe, &expected, handshake_patience(handshake)));
  TRY(copy(probe, probe->image_for_executor + offsetof(struct image, pattern),
           slot_data(slot_in(probe, false), &probe->connection->plan->shape, PROTOCOL_SIMPLE),
           PATTERN_BYTES));
  if (memcmp(probe->image->pattern, expected.pattern, PATTERN_BYTES) == 0) return ncclSuccess;
  return error_set(ncclSystemError, "a test pattern arrived damaged");
}

size_t probe_scratch_bytes(void) {
  return sizeof(struct image);
}

static ncclResult_t run(const struct probe *probe, struct handshake *handshake) {
  TRY(handshake_agree(handshake, send_pattern(probe)));
  return handshake_agree(handshake, receive_pattern(probe, handshake));
}

static struct probe by_executor(const struct ncclComm *comm) {
  size_t scratch = status_bytes(comm->ranks);
  return (struct probe){.comm = comm,
                        .device = comm->device,
                        .image = (struct image *)(comm->status.host + scratch),
                        .image_for_executor = comm->status.executor + scratch};
}

ncclResult_t probe_link(const struct ncclComm *comm, struct connection *connection,
                        struct handshake *handshake) {
  struct probe probe = by_executor(comm);
  probe.connection = connection;
  probe.ends = connection->ends;
  return run(&probe, handshake);
}

static ncclResult_t touch(const struct probe *probe, char *place, struct word_pair *value,
                          bool writes) {
  if (writes) {
    memcpy(probe->image, value, sizeof *value);
    return copy(probe, place, probe->image_for_executor, sizeof *value);
  }
  TRY(copy(probe, probe->image_for_executor, place, sizeof *value));
  memcpy(value, probe->image, sizeof *value);
  return ncclSuccess;
}

ncclResult_t probe_touch(void *owner, struct word_pair *place, struct word_pair *value,
                         bool writes) {
  const struct ncclComm *comm = owner;
  struct probe probe = by_executor(comm);
  struct gpu_visit visit;
  TRY(gpu_enter(comm->gpu, &visit));
  ncclResult_t result = touch(&probe, (char *)place, value, writes);
  gpu_leave(visit);
  return result;
}

ncclResult_t probe_link_by_cpu(const struct ncclComm *comm, struct connection *connection,
                               struct handshake *handshake) {
  struct image image;
  struct link_ends ends =
      connection->transport->progress ? connection->proxy_ends : connection->ends;
  struct probe probe = {comm, connection, ends, NULL, &image, (char *)&image};
  return run(&probe, handshake);
}
