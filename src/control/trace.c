#include "control/trace.h"

#include <inttypes.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "base/digest.h"
#include "base/error.h"
#include "base/jot.h"
#include "base/log.h"
#include "control/words.h"
#include "os/descriptor.h"
#include "os/file.h"
#include "os/machine.h"
#include "os/thread.h"

#define BETWEEN_LOOKS (50 * MICROSECOND)
#define BETWEEN_WRITES (10 * MILLISECOND)

enum { QUEUED_EVENTS = 1 << 16, LINE_BYTES = 256, PAGE_BYTES = 64 << 10, MOST_MIB = 256 };

const char *const TRACE_TAGS[EVENT_KINDS] = {"call", "transfers", "end", "mark", "missed"};

struct trace {
  struct trace *next;
  const struct status *status;
  bool on_gpu;
  char path[PATH_MAX];

  /* Under the lock. */
  int fd; /* -1 once the trace has ended */
  uint64_t written;
  struct sampler sampler;
  struct text page;
  char buffer[PAGE_BYTES];

  /* A host rank's queue. The releases of each count pair with the other thread's acquires. */
  _Atomic uint32_t taken;
  _Atomic uint32_t added;
  _Atomic uint32_t missed; /* whoever takes these tells of them */
  bool is_in_call;
  struct event queue[];
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct trace *traces;
static bool has_writer;

static void forget_in_child(void) {
  pthread_mutex_init(&lock, NULL);
  traces = NULL;
  has_writer = false;
}

__attribute__((constructor)) static void watch_forks(void) {
  pthread_atfork(NULL, NULL, forget_in_child);
}

static void enqueue(struct trace *trace, enum event_kind kind, struct signature call) {
  uint32_t added = atomic_load_explicit(&trace->added, memory_order_relaxed);
  trace->queue[added % QUEUED_EVENTS] = (struct event){clock_now(), 0, kind, call};
  atomic_store_explicit(&trace->added, added + 1, memory_order_release);
}

/* A start leaves room for its end. */
static void start(struct trace *trace, enum event_kind kind, struct signature call) {
  trace->is_in_call = trace->added - trace->taken <= QUEUED_EVENTS - 2;
  if (trace->is_in_call) {
    enqueue(trace, kind, call);
  } else {
    trace->missed++;
  }
}

void trace_start_collective(struct trace *trace) {
  start(trace, EVENT_CALL, history_latest_collective(trace->status).call);
}

void trace_start_transfers(struct trace *trace) {
  start(trace, EVENT_TRANSFERS, history_latest_transfers(trace->status).call);
}

void trace_end(struct trace *trace) {
  if (trace->is_in_call) enqueue(trace, EVENT_END, (struct signature){0});
  trace->is_in_call = false;
}

static void write_page(struct trace *trace) {
  if (trace->fd >= 0 && trace->page.length > 0) {
    ncclResult_t result = file_write(trace->fd, trace->buffer, trace->page.length);
    trace->written += trace->page.length;
    if (result == ncclSuccess && trace->written >> 20 >= MOST_MIB)
      result = error_set(ncclSystemError, "it has reached %d MiB", MOST_MIB);
    if (result != ncclSuccess) {
      log_warn("the trace in %s ends here, and the job goes on: %s", trace->path, error_text());
      descriptor_close(&trace->fd);
    }
  }
  trace->page = text_begin(trace->buffer, sizeof trace->buffer);
}

static void add_event(struct trace *trace, const struct event *event) {
  struct text *page = &trace->page;
  if (trace->fd < 0) return;
  text_add(page, "[\"%s\",%" PRId64 ",%" PRId64, TRACE_TAGS[event->kind], event->at, event->within);
  if (event->kind == EVENT_MISSED) {
    text_add(page, ",%u", event->call.count);
  } else if (event->kind != EVENT_END) {
    text_add(page, ",%u,\"", event->call.call);
    words_add_call(page, event->call);
    text_add(page, "\"");
  }
  text_add(page, "]\n");
  if (page->length + LINE_BYTES > page->capacity) write_page(trace);
}

static void empty_queue(struct trace *trace) {
  for (uint32_t taken = trace->taken, added = trace->added; taken != added; trace->taken = ++taken)
    add_event(trace, &trace->queue[taken % QUEUED_EVENTS]);
  uint32_t missed = atomic_exchange(&trace->missed, 0);
  if (missed) add_event(trace, &(struct event){clock_now(), 0, EVENT_MISSED, {.count = missed}});
}

static void collect(struct trace *trace, bool writes) {
  struct event events[SAMPLER_MOST_EVENTS];
  int count = trace->on_gpu ? sampler_look(&trace->sampler, trace->status, events) : 0;
  for (int i = 0; i < count; i++) add_event(trace, &events[i]);
  if (!writes) return;
  empty_queue(trace);
  write_page(trace);
}

/* It ends with the last trace. */
static void *write_traces(void *) {
  prctl(PR_SET_TIMERSLACK, MICROSECOND);
  for (int64_t written_at = 0;;) {
    bool writes = clock_now() - written_at >= BETWEEN_WRITES;
    bool samples = false;
    if (writes) written_at = clock_now();
    pthread_mutex_lock(&lock);
    for (struct trace *each = traces; each; each = each->next) {
      collect(each, writes);
      samples |= each->on_gpu && each->fd >= 0;
    }
    bool goes_on = has_writer = traces != NULL;
    pthread_mutex_unlock(&lock);
    if (!goes_on) return NULL;
    clock_sleep(samples ? BETWEEN_LOOKS : BETWEEN_WRITES);
  }
}

static void add_heading(struct text *text, const struct monitor_setup *setup) {
  const struct profile *own = &setup->profiles[setup->rank];
  jot_open(text, NULL, '{');
  jot_number(text, "lockstep_trace", TRACE_FORMAT);
  jot_id(text, "id", setup->job_id);
  jot_string(text, "name", setup->settings->comm_name);
  jot_number(text, "size", setup->ranks);
  jot_number(text, "rank", setup->rank);
  jot_string(text, "host", own->host_name);
  jot_number(text, "pid", own->pid);
  jot_id(text, "process", machine_process());
  if (setup->on_gpu) jot_number(text, "gpu", own->device);
  /* Clones of a virtual machine share a boot id, but not a clock. */
  jot_id(text, "clock", digest_add(own->kernel, own->host_name, strlen(own->host_name)));
  jot_number(text, "clock_ns", clock_now());
  jot_number(text, "wall_ns", clock_wall());
  text_add(text, "}\n");
}

static ncclResult_t enlist(struct trace *trace) {
  pthread_t writer;
  pthread_mutex_lock(&lock);
  ncclResult_t result =
      has_writer ? ncclSuccess : thread_start(&writer, "lockstep trace", write_traces, NULL);
  if (result == ncclSuccess) {
    if (!has_writer) pthread_detach(writer);
    has_writer = true;
    trace->next = traces;
    traces = trace;
  }
  pthread_mutex_unlock(&lock);
  return result;
}

ncclResult_t trace_open(struct trace **trace, const struct monitor_setup *setup) {
  if (!setup->settings->trace[0]) return ncclSuccess;
  size_t queue_bytes = setup->on_gpu ? 0 : QUEUED_EVENTS * sizeof(struct event);
  struct trace *made = *trace = calloc(1, sizeof *made + queue_bytes);
  if (!made) return error_system("cannot allocate memory");
  made->status = setup->status;
  made->on_gpu = setup->on_gpu;
  made->sampler.looked_at = clock_now();
  made->page = text_begin(made->buffer, sizeof made->buffer);
  snprintf(made->path, sizeof made->path, "%s/%016" PRIx64 "-%u" TRACE_SUFFIX,
           setup->settings->trace, setup->job_id, setup->rank);
  TRY(error_within("LOCKSTEP_TRACE", file_create(made->path, &made->fd)));
  add_heading(&made->page, setup);
  return enlist(made);
}

void trace_close(struct trace *trace) {
  if (!trace) return;
  pthread_mutex_lock(&lock);
  struct trace **link = &traces;
  while (*link && *link != trace) link = &(*link)->next;
  if (*link) *link = trace->next;
  pthread_mutex_unlock(&lock);
  collect(trace, true);
  descriptor_close(&trace->fd);
  free(trace);
}

/* Programs often exit without a Destroy. */
__attribute__((destructor)) static void write_at_exit(void) {
  pthread_mutex_lock(&lock);
  for (struct trace *each = traces; each; each = each->next) collect(each, true);
  pthread_mutex_unlock(&lock);
}
