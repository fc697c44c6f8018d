#include "doctor/findings.h"

#include <string.h>

#include "base/span.h"
#include "base/text.h"
#include "terminal.h"

static const struct {
  const char *name;
  enum style style;
} levels[] = {[LEVEL_OK] = {"ok", STYLE_GOOD},
              [LEVEL_NOTE] = {"note", STYLE_FAINT},
              [LEVEL_WARNING] = {"warning", STYLE_WARNING},
              [LEVEL_PROBLEM] = {"problem", STYLE_BAD}};

enum { INDENT = 22, LINE_WIDTH = 100 };

void findings_add(json_t *findings, enum level level, const char *topic, const char *fix,
                  const char *format, ...) {
  char buffer[4096];
  struct text text = text_begin(buffer, sizeof buffer);
  va_list arguments;
  va_start(arguments, format);
  text_add_list(&text, format, arguments);
  va_end(arguments);
  json_array_append_new(
      findings, json_pack("{ss ss so so}", "level", levels[level].name, "topic", topic, "text",
                          json_text(buffer), "fix", json_text(fix)));
}

static enum level level_of(const json_t *finding) {
  enum level level = LEVEL_OK;
  while (level < LEVEL_PROBLEM && strcmp(levels[level].name, json_text_at(finding, "level")) != 0)
    level++;
  return level;
}

int findings_count(const json_t *findings, enum level least) {
  int count = 0;
  FOR_EACH_ITEM (finding, findings) count += level_of(finding) >= least;
  return count;
}

/* The first line goes on at `column`. All others are indented, so none passes for a finding. */
static void print_paragraphs(const char *text, size_t column) {
  for (struct span lines = span_of(text); lines.length > 0; column = INDENT) {
    bool is_first = true;
    for (struct span line = span_trim(span_split(&lines, '\n')); line.length > 0;
         is_first = false) {
      struct span word = span_split(&line, ' ');
      if (!is_first && column + 1 + word.length > LINE_WIDTH) {
        column = (size_t)printf("\n%*s", INDENT, "") - 1;
      } else if (!is_first) {
        column += (size_t)printf(" ");
      }
      terminal_print(stdout, STYLE_PLAIN, "%.*s", SPAN_ARGUMENTS(word));
      column += word.length;
    }
    printf("\n%*s", lines.length > 0 ? INDENT : 0, "");
  }
}

void findings_print(const json_t *findings, enum level least) {
  FOR_EACH_ITEM (finding, findings) {
    enum level level = level_of(finding);
    if (level < least) continue;
    terminal_print(stdout, levels[level].style, "  %-9s", levels[level].name);
    terminal_print(stdout, STYLE_PLAIN, "%-11s", json_text_at(finding, "topic"));
    print_paragraphs(json_text_at(finding, "text"), INDENT);
    if (!*json_text_at(finding, "fix")) continue;
    terminal_print(stdout, STYLE_STRONG, "%*sFix: ", INDENT, "");
    print_paragraphs(json_text_at(finding, "fix"), INDENT + 5);
  }
}
