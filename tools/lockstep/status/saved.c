#include "status/saved.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "command.h"
#include "control/report.h"
#include "json.h"
#include "stored.h"

/* Allows for clocks that differ. */
enum { SAME_INCIDENT_SECONDS = 30, MOST_BYTES = 1 << 30 };

struct saved_file {
  char *path;
  int64_t time;
  int64_t distance;     /* in time, from the file that was asked for */
  const json_t *origin; /* its job, and the first communicator of that, once it is in a picture */
  const struct communicator *communicator;
  bool is_listed;
};

/* Newest first. */
struct shelf {
  struct saved_file *files;
  size_t count;
};

static int compare_files(const void *one, const void *other) {
  const struct saved_file *a = one;
  const struct saved_file *b = other;
  if (a->distance != b->distance) return a->distance < b->distance ? -1 : 1;
  return a->time != b->time ? (a->time < b->time ? 1 : -1) : strcmp(a->path, b->path);
}

static void sort(struct shelf *shelf) {
  if (shelf->count > 0) qsort(shelf->files, shelf->count, sizeof *shelf->files, compare_files);
}

/* In a shared folder, anyone can leave a report. Those of the reader count, and those of `owner`.
 */
static struct shelf read_folder(const char *folder, uid_t owner) {
  struct shelf shelf = {0};
  DIR *listing = opendir(folder);
  for (const struct dirent *entry; listing && (entry = readdir(listing));) {
    int64_t time = report_time_of(entry->d_name);
    struct stat facts;
    if (time < 0 || fstatat(dirfd(listing), entry->d_name, &facts, AT_SYMLINK_NOFOLLOW) != 0 ||
        !S_ISREG(facts.st_mode) || (facts.st_uid != geteuid() && facts.st_uid != owner))
      continue;
    shelf.files = command_grow(shelf.files, shelf.count, sizeof *shelf.files);
    shelf.files[shelf.count++] =
        (struct saved_file){.path = command_format("%s/%s", folder, entry->d_name), .time = time};
  }
  if (listing) closedir(listing);
  sort(&shelf);
  return shelf;
}

static void free_shelf(struct shelf shelf) {
  for (size_t i = 0; i < shelf.count; i++) free(shelf.files[i].path);
  free(shelf.files);
}

/* Gives NULL, or why it could not. */
static const char *add_file(struct picture *picture, struct saved_file *saved) {
  FILE *file = fopen(saved->path, "re");
  if (!file) return strerror(errno);
  char *text = NULL;
  size_t capacity = 0;
  json_t *document = getdelim(&text, &capacity, '\0', file) > 0 ? stored_parse(text) : NULL;
  free(text);
  fclose(file);
  const char *trouble = picture_add(picture, document);
  json_t *job = json_array_get(json_object_get(document, "jobs"), 0);
  json_t *communicator = json_array_get(json_object_get(job, "communicators"), 0);
  saved->origin = job;
  if (!trouble && communicator)
    saved->communicator =
        picture->communicators[kin_number(picture->catalog, json_text_at(communicator, "id"))];
  json_decref(document);
  return trouble;
}

/* The nearest in time first, since a rank's first snapshot stands. One that cannot be read leaves
 * its ranks unknown. */
static void add_neighbours(struct picture *picture, struct shelf *shelf, int64_t time) {
  for (size_t i = 0; i < shelf->count; i++) {
    shelf->files[i].distance = labs(shelf->files[i].time - time);
    shelf->files[i].communicator = NULL;
  }
  sort(shelf);
  for (size_t i = 0; i < shelf->count && shelf->files[i].distance <= SAME_INCIDENT_SECONDS; i++)
    add_file(picture, &shelf->files[i]);
  picture_finish(picture);
}

static struct shelf read_folder_of(const char *path, uid_t owner) {
  const char *slash = strrchr(path, '/');
  char *folder = command_format("%.*s.", slash ? (int)(slash + 1 - path) : 0, path);
  struct shelf shelf =
      report_time_of(basename(path)) < 0 ? (struct shelf){0} : read_folder(folder, owner);
  free(folder);
  return shelf;
}

size_t saved_load(struct picture *picture, const char *path) {
  struct stat facts;
  if (stat(path, &facts) != 0)
    command_fail(EXIT_UNABLE, "cannot read %s: %s", path, strerror(errno));
  bool is_folder = S_ISDIR(facts.st_mode);
  struct shelf shelf =
      is_folder ? read_folder(path, facts.st_uid) : read_folder_of(path, facts.st_uid);
  if (is_folder && shelf.count == 0) command_fail(EXIT_UNABLE, "there is no report in %s", path);
  if (is_folder) path = shelf.files[0].path;
  struct saved_file asked = {.path = command_format("%s", path)};
  const char *trouble =
      facts.st_size > MOST_BYTES ? "it is too large for a report" : add_file(picture, &asked);
  if (trouble) command_fail(EXIT_UNABLE, "cannot read %s: %s", path, trouble);
  size_t count = picture->count;
  if (count == 0) command_fail(EXIT_UNABLE, "there is no communicator in %s", path);
  add_neighbours(picture, &shelf, report_time_of(basename(path)));
  free(asked.path);
  free_shelf(shelf);
  return count;
}

static struct saved_file *find_newest_unlisted(const struct shelf *shelf) {
  struct saved_file *newest = NULL;
  for (struct saved_file *each = shelf->files; each < shelf->files + shelf->count; each++) {
    if (!each->is_listed && (!newest || each->time > newest->time)) newest = each;
  }
  return newest;
}

static void list_incident(json_t *list, struct shelf *shelf, struct saved_file *newest,
                          struct picture *picture) {
  newest->is_listed = true;
  newest->communicator = NULL;
  if (add_file(picture, newest) || !newest->communicator) return;
  const struct communicator *first = newest->communicator;
  const char *reason = stored_name(first->origin, "reason");
  json_array_append_new(
      list, json_pack("{so sI ss ss}", "file", json_text(newest->path), "time_ms",
                      (json_int_t)stored_number(first->origin, "time_ms"), "reason", reason,
                      "event", json_text_at(first->origin, "event")));
  add_neighbours(picture, shelf, newest->time);
  for (struct saved_file *each = shelf->files; each < shelf->files + shelf->count; each++)
    each->is_listed |= each->communicator && each->communicator->job == first->job &&
                       strcmp(json_text_at(each->origin, "reason"), reason) == 0;
}

json_t *saved_list(const char *folder, size_t most) {
  json_t *list = json_array();
  struct stat facts;
  struct shelf shelf = read_folder(folder, stat(folder, &facts) == 0 ? facts.st_uid : geteuid());
  for (struct saved_file *newest;
       json_array_size(list) < most && (newest = find_newest_unlisted(&shelf));) {
    struct picture picture = {0};
    list_incident(list, &shelf, newest, &picture);
    picture_free(&picture);
  }
  free_shelf(shelf);
  return list;
}
