#include "trace/read.h"

#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "command.h"
#include "control/trace.h"
#include "stored.h"

/* So that no sum of a few times can overflow. */
#define LATEST_TIME (INT64_MAX / 3)

struct reader {
  const char *path;
  FILE *file;
  char *line;
  size_t capacity;
  size_t line_number;
};

static struct reader open_reader(const char *path) {
  FILE *file = fopen(path, "re");
  if (!file) command_fail(EXIT_UNABLE, "cannot read %s: %s", path, strerror(errno));
  return (struct reader){.path = path, .file = file};
}

static void close_reader(struct reader *reader) {
  fclose(reader->file);
  free(reader->line);
}

[[noreturn]] static void refuse(const struct reader *reader) {
  command_fail(EXIT_UNABLE, "cannot read %s: line %zu is not of a trace of Lockstep's",
               reader->path, reader->line_number);
}

/* NULL at the end. A job that was killed, or still runs, may have written half of its last line. */
static json_t *read_line(struct reader *reader) {
  for (ssize_t length; (length = getline(&reader->line, &reader->capacity, reader->file)) > 0;) {
    reader->line_number++;
    json_t *value = stored_parse(reader->line);
    if (value || reader->line[length - 1] != '\n') return value;
    if (reader->line[strspn(reader->line, " \n")]) refuse(reader);
  }
  return NULL;
}

static int64_t check_time(const struct reader *reader, const json_t *value) {
  int64_t time = json_integer_value(value);
  if (!json_is_integer(value) || time < 0 || time > LATEST_TIME) refuse(reader);
  return time;
}

static void read_heading(struct timeline *timeline, char *path) {
  struct reader reader = open_reader(path);
  json_t *heading = read_line(&reader);
  int64_t format = stored_number(heading, "lockstep_trace");
  int64_t rank = stored_number(heading, "rank");
  int64_t size = stored_number(heading, "size");
  if (format > TRACE_FORMAT)
    command_fail(EXIT_UNABLE, "a later release of Lockstep wrote %s; use that release", path);
  if (heading) {
    if (format < 1 || rank < 0 || rank >= size || size > MAX_RANKS) refuse(&reader);
    check_time(&reader, json_object_get(heading, "wall_ns"));
    check_time(&reader, json_object_get(heading, "clock_ns"));
    timeline->lanes = command_grow(timeline->lanes, timeline->lane_count, sizeof(struct lane));
    timeline->lanes[timeline->lane_count++] = (struct lane){
        heading, path, stored_name(heading, "id"), .rank = (int)rank, .size = (int)size};
  } else {
    free(path);
  }
  close_reader(&reader);
}

static void read_headings(struct timeline *timeline, const char *folder) {
  DIR *listing = opendir(folder);
  if (!listing) command_fail(EXIT_UNABLE, "cannot read the folder %s: %s", folder, strerror(errno));
  for (const struct dirent *entry; (entry = readdir(listing));) {
    const char *suffix = strrchr(entry->d_name, '.');
    if (suffix && strcmp(suffix, TRACE_SUFFIX) == 0 && entry->d_name[0] != '.')
      read_heading(timeline, command_format("%s/%s", folder, entry->d_name));
  }
  closedir(listing);
  if (timeline->lane_count == 0)
    command_fail(EXIT_UNABLE, "there is no trace in %s; run the job with LOCKSTEP_TRACE", folder);
}

static void keep_latest_job(struct timeline *timeline) {
  struct kin kin = {0};
  struct lane *end = timeline->lanes + timeline->lane_count;
  const struct lane *latest = timeline->lanes;
  for (const struct lane *lane = timeline->lanes; lane < end; lane++) {
    kin_join(&kin, lane->id, json_text_at(lane->heading, "process"));
    if (stored_number(lane->heading, "wall_ns") > stored_number(latest->heading, "wall_ns"))
      latest = lane;
  }
  size_t job = kin_job(&kin, latest->id);
  bool *is_counted = command_allocate(json_object_size(kin.catalog), sizeof(bool));
  timeline->lane_count = 0;
  for (const struct lane *lane = timeline->lanes; lane < end; lane++) {
    size_t own = kin_job(&kin, lane->id);
    timeline->other_jobs += own != job && !is_counted[own];
    is_counted[own] = true;
    if (own == job) timeline->lanes[timeline->lane_count++] = *lane;
  }
  free(is_counted);
  kin_free(&kin);
}

static int compare_lanes(const void *one, const void *other) {
  const struct lane *a = one;
  const struct lane *b = other;
  if (a->size != b->size) return b->size - a->size;
  return strcmp(a->id, b->id) != 0 ? strcmp(a->id, b->id) : a->rank - b->rank;
}

/* Ranks of one communicator that share a process and a device are told apart by their order. */
static void find_workers(struct timeline *timeline) {
  json_t *workers = json_object();
  json_t *taken = json_object();
  timeline->workers = command_allocate(timeline->lane_count, sizeof(struct worker));
  for (struct lane *lane = timeline->lanes; lane < timeline->lanes + timeline->lane_count; lane++) {
    char *device = command_format("%s %d", json_text_at(lane->heading, "process"),
                                  (int)stored_number(lane->heading, "gpu"));
    if (lane > timeline->lanes && strcmp(lane[-1].id, lane->id) != 0) json_object_clear(taken);
    int64_t turn = stored_number(taken, device);
    json_object_set_new(taken, device, json_integer(turn + 1));
    char *key = command_format("%s %d", device, (int)turn);
    lane->worker = kin_number(workers, key);
    if (lane->worker == timeline->worker_count)
      timeline->workers[timeline->worker_count++].lane = lane;
    free(key);
    free(device);
  }
  json_decref(taken);
  json_decref(workers);
}

static uint32_t keep_text(struct timeline *timeline, json_t *catalog, const char *text) {
  size_t number = kin_number(catalog, text);
  if (number == timeline->text_count) {
    timeline->texts = command_grow(timeline->texts, number, sizeof *timeline->texts);
    timeline->texts[timeline->text_count++] = command_format("%s", text);
  }
  return (uint32_t)number;
}

/* A later release may add other kinds of line. */
static enum event_kind kind_of(const json_t *event) {
  const char *tag = json_string_value(json_array_get(event, 0));
  enum event_kind kind = 0;
  while (kind < EVENT_KINDS && (!tag || strcmp(tag, TRACE_TAGS[kind]) != 0)) kind++;
  return kind;
}

static void read_calls(struct timeline *timeline, struct lane *lane, json_t *texts, int64_t epoch) {
  struct reader reader = open_reader(lane->path);
  json_decref(read_line(&reader));
  size_t open = SIZE_MAX;
  for (json_t *event; (event = read_line(&reader)); json_decref(event)) {
    enum event_kind kind = kind_of(event);
    if (kind == EVENT_KINDS) continue;
    int64_t time = check_time(&reader, json_array_get(event, 1)) + epoch;
    if (time <= 0 || time > LATEST_TIME) refuse(&reader);
    if (kind == EVENT_END) {
      if (open < lane->count && time >= lane->calls[open].start) lane->calls[open].end = time;
      open = SIZE_MAX;
      continue;
    }
    if (kind == EVENT_CALL || kind == EVENT_TRANSFERS) open = lane->count;
    const char *text = json_string_value(json_array_get(event, 4));
    lane->calls = command_grow(lane->calls, lane->count, sizeof *lane->calls);
    struct traced_call *call = &lane->calls[lane->count++];
    *call = (struct traced_call){.start = time,
                                 .within = check_time(&reader, json_array_get(event, 2)),
                                 .number = (uint32_t)json_integer_value(json_array_get(event, 3)),
                                 .text = keep_text(timeline, texts, text ? text : "missed"),
                                 .kind = kind};
    timeline->missed += kind == EVENT_MISSED ? call->number : 0;
    timeline->call_count += kind != EVENT_MISSED;
  }
  close_reader(&reader);
}

/* The ranks of a host share a clock that never jumps, so one reading of the wall's serves all. */
static void read_lanes(struct timeline *timeline) {
  json_t *clocks = json_object();
  json_t *texts = json_object();
  int64_t *epochs = command_allocate(timeline->lane_count, sizeof *epochs);
  for (struct lane *lane = timeline->lanes; lane < timeline->lanes + timeline->lane_count; lane++) {
    lane->clock = kin_number(clocks, json_text_at(lane->heading, "clock"));
    if (lane->clock == timeline->clock_count) {
      epochs[timeline->clock_count++] =
          stored_number(lane->heading, "wall_ns") - stored_number(lane->heading, "clock_ns");
    }
    read_calls(timeline, lane, texts, epochs[lane->clock]);
  }
  timeline->shifts = command_allocate(timeline->clock_count, sizeof *timeline->shifts);
  free(epochs);
  json_decref(texts);
  json_decref(clocks);
}

void timeline_read(struct timeline *timeline, const char *folder, bool takes_all) {
  read_headings(timeline, folder);
  if (!takes_all) keep_latest_job(timeline);
  qsort(timeline->lanes, timeline->lane_count, sizeof *timeline->lanes, compare_lanes);
  find_workers(timeline);
  read_lanes(timeline);
}

size_t timeline_siblings(const struct timeline *timeline, const struct lane *first) {
  const struct lane *end = first;
  while (end < timeline->lanes + timeline->lane_count && strcmp(end->id, first->id) == 0) end++;
  return (size_t)(end - first);
}

void timeline_add_worker(struct text *text, const struct worker *worker) {
  stored_add_rank(text, worker->lane->rank, worker->lane->heading);
}
