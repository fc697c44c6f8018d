#include "json.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "command.h"
#include "terminal.h"

json_t *json_text(const char *text) {
  if (!text) return json_null();
  char *copy = command_format("%s", text);
  terminal_clean(copy);
  json_t *value = json_string(copy);
  free(copy);
  return value;
}

const char *json_text_at(const json_t *object, const char *key) {
  const char *text = json_string_value(json_object_get(object, key));
  return text ? text : "";
}

double json_number_at(const json_t *object, const char *key) {
  return json_number_value(json_object_get(object, key));
}

void json_print(json_t *value) {
  if (!value) command_fail(EXIT_UNABLE, "cannot build the JSON");
  if (json_dumpf(value, stdout, JSON_LAYOUT) != 0 || putchar('\n') == EOF || fflush(stdout) != 0) {
    command_fail(EXIT_UNABLE, "cannot write the JSON: %s", strerror(errno));
  }
  json_decref(value);
}
