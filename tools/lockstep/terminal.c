#include "terminal.h"

#include <stdarg.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char *const escapes[] = {[STYLE_STRONG] = "\033[1m",
                                      [STYLE_FAINT] = "\033[2m",
                                      [STYLE_GOOD] = "\033[32m",
                                      [STYLE_WARNING] = "\033[1;33m",
                                      [STYLE_BAD] = "\033[1;31m"};

static bool is_printable(uint32_t code) {
  bool controls = (code < ' ' && code != '\n') || (code >= 0x7f && code < 0xa0);
  bool reorders = (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
  bool is_none = (code >= 0xd800 && code < 0xe000) || (code | 1) == 0xffff || code > 0x10ffff;
  return !controls && !reorders && !is_none;
}

/* The bytes of the printable character that `text` starts with, or 0. */
static int printable_bytes(const unsigned char *text) {
  static const uint32_t least[] = {[2] = 0x80, [3] = 0x800, [4] = 0x10000};
  if (*text < 0x80) return is_printable(*text);
  if (*text < 0xc0 || *text >= 0xf8) return 0;
  int bytes = *text < 0xe0 ? 2 : *text < 0xf0 ? 3 : 4;
  uint32_t code = *text & (0x7fU >> bytes);
  for (int i = 1; i < bytes; i++) {
    if ((text[i] & 0xc0) != 0x80) return 0;
    code = code << 6 | (text[i] & 0x3fU);
  }
  return code >= least[bytes] && is_printable(code) ? bytes : 0;
}

void terminal_clean(char *text) {
  while (*text) {
    int bytes = printable_bytes((const unsigned char *)text);
    if (bytes == 0) *text++ = '?';
    text += bytes;
  }
}

bool terminal_is_live(FILE *stream) {
  /* Open MPI gives each rank a terminal, wherever its own output goes. */
  if (getenv("OMPI_COMM_WORLD_RANK")) return false;
  const char *kind = getenv("TERM");
  return isatty(fileno(stream)) && !(kind && strcmp(kind, "dumb") == 0);
}

static bool shows_colour(FILE *stream) {
  const char *refusal = getenv("NO_COLOR");
  return !(refusal && *refusal) && terminal_is_live(stream);
}

void terminal_print(FILE *stream, enum style style, const char *format, ...) {
  char *text;
  va_list arguments;
  va_start(arguments, format);
  int length = vasprintf(&text, format, arguments);
  va_end(arguments);
  if (length < 0) return;
  terminal_clean(text);
  bool styled = style != STYLE_PLAIN && shows_colour(stream);
  fprintf(stream, "%s%s%s", styled ? escapes[style] : "", text, styled ? "\033[0m" : "");
  free(text);
}
