#include "trace/write.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "command.h"
#include "json.h"
#include "stored.h"

struct writer {
  const struct timeline *timeline;
  FILE *file;
  int64_t origin;
  int64_t end;
  bool has_begun;
};

/* One at a time, since a tree of millions would not fit in memory. */
static void write_event(struct writer *writer, json_t *event) {
  char *text = json_dumps(event, JSON_COMPACT | JSON_REAL_PRECISION(15));
  if (!text) command_fail(EXIT_UNABLE, "out of memory");
  fprintf(writer->file, "%s\n%s", writer->has_begun ? "," : "", text);
  writer->has_begun = true;
  free(text);
  json_decref(event);
}

static json_int_t process_of(const struct lane *lane) {
  return (json_int_t)lane->worker + 1;
}

/* Perfetto takes a thread that has a process's number for that process's main one. */
static json_int_t thread_of(const struct writer *writer, const struct lane *lane) {
  return (json_int_t)writer->timeline->worker_count + 1 + (lane - writer->timeline->lanes);
}

static void write_name(struct writer *writer, const struct lane *lane, const char *kind,
                       const char *name) {
  write_event(writer,
              json_pack("{ss ss sI sI s{so}}", "ph", "M", "name", kind, "pid", process_of(lane),
                        "tid", thread_of(writer, lane), "args", "name", json_text(name)));
}

static void write_names(struct writer *writer, const struct lane *lane) {
  const struct worker *worker = &writer->timeline->workers[lane->worker];
  char buffer[1024];
  struct text text = text_begin(buffer, sizeof buffer);
  timeline_add_worker(&text, worker);
  if (worker->lane == lane) write_name(writer, lane, "process_name", buffer);
  text = text_begin(buffer, sizeof buffer);
  text_add(&text, "rank %d of ", lane->rank);
  stored_add_communicator(&text, stored_name(lane->heading, "name"), lane->id);
  write_name(writer, lane, "thread_name", buffer);
}

static double microseconds(int64_t nanoseconds) {
  return (double)nanoseconds / 1e3;
}

static json_t *describe(const struct traced_call *call, const char *text) {
  json_t *details = json_object();
  if (call->kind == EVENT_MISSED) {
    json_object_set_new(details, "calls", json_integer(call->number));
    return details;
  }
  json_object_set_new(details, "call", json_text(text));
  if (call->kind == EVENT_CALL) json_object_set_new(details, "number", json_integer(call->number));
  if (call->late_by)
    json_object_set_new(details, "late_us", json_real(microseconds(call->late_by)));
  if (call->within)
    json_object_set_new(details, "within_us", json_real(microseconds(call->within)));
  return details;
}

static void write_call(struct writer *writer, const struct lane *lane,
                       const struct traced_call *call) {
  const char *text = writer->timeline->texts[call->text];
  int64_t shift = writer->timeline->shifts[lane->clock];
  bool has_span = call->kind == EVENT_CALL || call->kind == EVENT_TRANSFERS;
  char name[64];
  snprintf(name, sizeof name, "%.*s%s%s", (int)strcspn(text, " "), text,
           call->late_by ? " (late)" : "", has_span && !call->end ? " (unfinished)" : "");
  json_t *event =
      json_pack("{ss so sI sI sf so}", "ph", has_span ? "X" : "i", "name", json_text(name), "pid",
                process_of(lane), "tid", thread_of(writer, lane), "ts",
                microseconds(call->start + shift - writer->origin), "args", describe(call, text));
  int64_t end = call->end ? call->end : writer->end - shift;
  if (has_span) json_object_set_new(event, "dur", json_real(microseconds(end - call->start)));
  write_event(writer, event);
}

static void find_bounds(struct writer *writer, const struct lane *lane) {
  int64_t shift = writer->timeline->shifts[lane->clock];
  for (const struct traced_call *call = lane->calls; call < lane->calls + lane->count; call++) {
    int64_t end = (call->end ? call->end : call->start) + shift;
    writer->origin = clock_earlier(writer->origin, call->start + shift);
    if (end > writer->end) writer->end = end;
  }
}

void timeline_write(const struct timeline *timeline, FILE *file, const char *path) {
  struct writer writer = {timeline, file, .origin = INT64_MAX};
  if (!writer.file) command_fail(EXIT_UNABLE, "cannot write %s: %s", path, strerror(errno));
  const struct lane *end = timeline->lanes + timeline->lane_count;
  for (const struct lane *lane = timeline->lanes; lane < end; lane++) find_bounds(&writer, lane);
  fprintf(writer.file, "{\"displayTimeUnit\":\"ns\",\"traceEvents\":[");
  for (const struct lane *lane = timeline->lanes; lane < end; lane++) {
    write_names(&writer, lane);
    for (size_t i = 0; i < lane->count; i++) write_call(&writer, lane, &lane->calls[i]);
  }
  fprintf(writer.file, "\n]}\n");
  bool has_failed = ferror(writer.file);
  if (fclose(writer.file) != 0 || has_failed)
    command_fail(EXIT_UNABLE, "cannot write %s: %s", path, strerror(errno));
}
