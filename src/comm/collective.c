#include "comm/collective.h"

#include <string.h>

#include "base/log.h"
#include "comm/call.h"
#include "comm/window.h"
#include "device/executor.h"
#include "host/executor.h"

static size_t part_bytes(const struct request *request) {
  return request->call.count * type_bytes(request->call.type);
}

static bool is_empty(const struct request *request) {
  bool stays = request->input == request->output && !request->factor.applies;
  return request->call.count == 0 || (request->comm->ranks == 1 && stays);
}

/* Calls that only move data are compared by their bytes, whatever their types. */
static struct call as_signed(const struct request *request) {
  struct call call = request->call;
  if (call.collective == COLLECTIVE_BROADCAST || call.collective == COLLECTIVE_ALL_GATHER) {
    call.count = part_bytes(request);
    call.type = ncclUint8;
  }
  return call;
}

static const struct choice *choose(const struct request *request) {
  struct ncclComm *comm = request->comm;
  enum collective collective = request->call.collective;
  uint64_t bytes = part_bytes(request);
  const uint64_t golden_ratio = UINT64_C(0x9e3779b97f4a7c15);
  struct choice *kept =
      &comm->choices[(bytes << 3 | collective) * golden_ratio >> (64 - CHOICE_BITS)];
  if (kept->job.bytes != bytes || kept->job.collective != collective)
    *kept = choice_make(&comm->plan, &comm->place, collective, bytes);
  return kept;
}

float collective_microseconds(const struct request *request) {
  return is_empty(request) ? 0 : choose(request)->microseconds;
}

/* Counts the call, and says whether it has anything to move. */
static bool admit(const struct request *request) {
  if (log_enabled(LOG_COLL)) call_log(request);
  request->comm->calls++;
  request->comm->empty_calls += is_empty(request);
  return !is_empty(request);
}

/* The parts of a task that calls share if only their buffers differ. */
static void shape_task(const struct request *request, struct task *task) {
  const struct choice *choice = choose(request);
  struct call call = as_signed(request);
  task->signature = signature_of(&call, choice->protocol);
  task->protocol = (uint8_t)choice->protocol;
  task->arithmetic = arithmetic_of(call.type, call.op, request->comm->ranks);
  task->job = choice->job;
  if (job_has_root(&task->job)) place_toward(&task->job, call.root, &request->comm->peers);
}

static inline void finish_task(const struct request *request, struct task *task) {
  task->input = request->input;
  task->output = request->output;
  task->factor = request->factor;
  task->calls = 1 + request->comm->empty_calls;
  request->comm->empty_calls = 0;
  if (!log_enabled(LOG_TUNING)) return;
  log_info(LOG_TUNING, "%s: %zu Bytes -> Algo %s proto %s channels %u",
           collective_name(request->call.collective), part_bytes(request),
           algorithm_name(task->job.algorithm), protocol_name(task->protocol), task->job.channels);
}

static void make_task(const struct request *request, struct task *task) {
  shape_task(request, task);
  finish_task(request, task);
}

/* Peers move whole vectors, so the offset must suit one. */
static bool offer_buffer(const struct ncclComm *comm, const char *buffer, size_t bytes,
                         uint32_t words[3], char *peers[MAX_PEERS]) {
  struct window_view view;
  if (!window_find(comm, buffer, bytes, &view) || view.offset % 16 != 0) return false;
  words[0] = view.id;
  memcpy(&words[1], &view.offset, sizeof view.offset);
  for (uint32_t peer = 0; peer < comm->peers.count; peer++)
    peers[peer] = view.peers[peer] + view.offset;
  return true;
}

/* Returns `windows`, or NULL where no rank makes an offer. Peers would not apply a factor, and
 * only slots have checksums. */
static const struct windows_in_call *make_offer(const struct request *request,
                                                const struct task *task,
                                                struct windows_in_call *windows) {
  const struct ncclComm *comm = request->comm;
  if (!in_place_is_possible(&task->job, task->protocol) || !window_any(comm)) return NULL;
  if (comm->plan.checks_data) return NULL;
  *windows = (struct windows_in_call){.meets = true};
  uint32_t *words = windows->offer.words;
  bool qualifies = !request->factor.applies;
  if (qualifies && in_place_reads_peers(&task->job))
    qualifies = offer_buffer(comm, request->input, request->input_bytes, words, windows->inputs);
  if (qualifies && in_place_writes_peers(&task->job)) {
    qualifies =
        offer_buffer(comm, request->output, request->output_bytes, words + 3, windows->outputs);
  }
  if (!qualifies) windows->offer = (struct offer){0};
  return windows;
}

static bool is_same_call(const struct call *a, const struct call *b) {
  return a->count == b->count && a->collective == b->collective && a->type == b->type &&
         a->op == b->op && a->root == b->root;
}

bool collective_begin(const struct request *request) {
  if (!admit(request)) return false;
  struct task *task = host_task(request->comm->host);
  struct windows_in_call windows;
  if (!is_same_call(&request->call, &request->comm->shaped)) shape_task(request, task);
  request->comm->shaped = request->call;
  finish_task(request, task);
  host_begin(request->comm->host, make_offer(request, task, &windows));
  return true;
}

static bool is_small(const struct request *request) {
  if (is_empty(request)) return true;
  const struct choice *choice = choose(request);
  return choice->protocol == PROTOCOL_LL && choice->job.algorithm != ALGORITHM_TWO_SHOT;
}

static bool overlap(const char *one, size_t one_bytes, const char *other, size_t other_bytes) {
  return (uintptr_t)one < (uintptr_t)other + other_bytes &&
         (uintptr_t)other < (uintptr_t)one + one_bytes;
}

static bool feeds(const struct request *writer, const struct request *reader) {
  size_t factor_bytes = reader->factor.pointer ? type_bytes(reader->call.type) : 0;
  return overlap(writer->output, writer->output_bytes, reader->input, reader->input_bytes) ||
         overlap(writer->output, writer->output_bytes, reader->factor.pointer, factor_bytes);
}

/* Whether it matters which of two calls goes first. */
static bool interfere(const struct request *a, const struct request *b) {
  return feeds(a, b) || feeds(b, a) ||
         overlap(a->output, a->output_bytes, b->output, b->output_bytes);
}

/* A launch's blocks go through its calls at their own pace. */
static bool can_join(const struct request *const *requests, size_t index) {
  for (size_t i = 0; i < index; i++) {
    if (interfere(requests[i], requests[index])) return false;
  }
  return is_small(requests[index]);
}

static ncclResult_t launch(const struct request *const *requests, size_t count, cudaStream_t stream,
                           size_t *taken) {
  struct task tasks[TASKS_IN_LAUNCH];
  uint32_t made = 0;
  bool shares = count > 1 && is_small(requests[0]);
  *taken = 0;
  do {
    const struct request *request = requests[(*taken)++];
    if (admit(request)) make_task(request, &tasks[made++]);
  } while (shares && *taken < count && *taken < TASKS_IN_LAUNCH && can_join(requests, *taken));
  if (made == 0) return ncclSuccess;
  struct windows_in_call windows;
  return device_launch(requests[0]->comm->device, tasks, made,
                       make_offer(requests[0], tasks, &windows), stream);
}

ncclResult_t collective_launch(const struct request *const *requests, size_t count,
                               cudaStream_t stream, size_t *taken) {
  struct ncclComm *comm = requests[0]->comm;
  uint64_t calls = comm->calls;
  uint32_t empty_calls = comm->empty_calls;
  ncclResult_t result = ON_GPU(comm->gpu) ? launch(requests, count, stream, taken) : ncclSuccess;
  if (result == ncclSuccess) return result;
  comm->calls = calls;
  comm->empty_calls = empty_calls;
  return result;
}
