#include "base/jot.h"

#include <inttypes.h>
#include <string.h>

static void begin_value(struct text *text, const char *key) {
  if (text->length > 0 && !strchr("{[\n", text->buffer[text->length - 1])) text_add(text, ",");
  if (key) text_add(text, "\"%s\":", key);
}

void jot_open(struct text *text, const char *key, char bracket) {
  begin_value(text, key);
  text_add(text, "%c", bracket);
}

void jot_close(struct text *text, char bracket) {
  text_add(text, "%c", bracket);
}

static bool is_plain(char byte) {
  return (unsigned char)byte >= ' ' && byte != '"' && byte != '\\';
}

void jot_string(struct text *text, const char *key, const char *value) {
  begin_value(text, key);
  text_add(text, "\"");
  while (*value) {
    int plain = 0;
    while (is_plain(value[plain])) plain++;
    text_add(text, "%.*s", plain, value);
    value += plain;
    if (*value) text_add(text, "\\u%04x", (unsigned)*value++);
  }
  text_add(text, "\"");
}

void jot_number(struct text *text, const char *key, int64_t value) {
  begin_value(text, key);
  text_add(text, "%" PRId64, value);
}

void jot_flag(struct text *text, const char *key, bool value) {
  begin_value(text, key);
  text_add(text, value ? "true" : "false");
}

void jot_id(struct text *text, const char *key, uint64_t id) {
  begin_value(text, key);
  text_add(text, "\"0x%" PRIx64 "\"", id);
}
