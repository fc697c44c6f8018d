#include "stored.h"

#include <string.h>

#include "json.h"
#include "terminal.h"

json_t *stored_parse(char *text) {
  for (char *blank = text; (blank = strpbrk(blank, "\r\t"));) *blank = ' ';
  terminal_clean(text);
  return json_loads(text, 0, NULL);
}

int64_t stored_number(const json_t *object, const char *key) {
  return json_integer_value(json_object_get(object, key));
}

const char *stored_name(json_t *object, const char *key) {
  char name[256];
  text_copy_name(name, sizeof name, json_text_at(object, key), sizeof name);
  terminal_clean(name);
  if (strcmp(name, json_text_at(object, key)) != 0)
    json_string_set(json_object_get(object, key), name);
  return json_text_at(object, key);
}

void stored_add_rank(struct text *text, int rank, json_t *process) {
  text_add(text, "rank %d", rank);
  if (!json_object_get(process, "pid")) return;
  text_add(text, " (host %s, pid %d)", stored_name(process, "host"),
           (int)stored_number(process, "pid"));
}

void stored_add_communicator(struct text *text, const char *name, const char *id) {
  if (name[0]) {
    text_add(text, "communicator \"%s\"", name);
  } else {
    text_add(text, "communicator %s", id);
  }
}

void stored_add_duration(struct text *text, double seconds) {
  long whole = (long)seconds;
  if (seconds < 1e-3) {
    text_add(text, "%.0f us", seconds * 1e6);
  } else if (seconds < 1) {
    text_add(text, "%.*f ms", seconds < 0.01, seconds * 1e3);
  } else if (seconds < 120) {
    text_add(text, "%.1f s", seconds);
  } else if (seconds < 3600) {
    text_add(text, "%ld min %ld s", whole / 60, whole % 60);
  } else {
    text_add(text, "%ld h %ld min", whole / 3600, whole / 60 % 60);
  }
}
