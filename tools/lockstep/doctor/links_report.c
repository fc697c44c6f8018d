/* What a matrix of links says, as findings and as a table. */
#include <stdlib.h>
#include <string.h>

#include "command.h"
#include "doctor/findings.h"
#include "doctor/links.h"
#include "terminal.h"

enum { MOST_NAMED_LINKS = 8, MOST_COLUMNS = 16, MOST_NAME_WIDTH = 32 };

struct judge {
  const json_t *matrix;
  json_t *findings;
  const char *topic, *slow_fix;
};

static const char *name_of(const json_t *matrix, size_t member) {
  return json_string_value(json_array_get(json_object_get(matrix, "members"), member));
}

static bool touches(const json_t *link, size_t member) {
  return links_end(link, "a") == member || links_end(link, "b") == member;
}

static void report_link(const struct judge *judge, const json_t *link, const char *lead) {
  const char *transport = json_text_at(judge->matrix, "transport");
  const char *a = name_of(judge->matrix, links_end(link, "a")),
             *b = name_of(judge->matrix, links_end(link, "b"));
  const json_t *good = json_object_get(link, "good");
  if (links_state_is(link, "broken")) {
    findings_add(judge->findings, LEVEL_PROBLEM, judge->topic,
                 "Repair what this names, or keep jobs off one of the two. docs/troubleshooting.md "
                 "explains each message.",
                 "%s%s between %s and %s is broken: %s", lead, transport, a, b,
                 json_text_at(link, "error"));
    return;
  }
  findings_add(judge->findings, LEVEL_WARNING, judge->topic, judge->slow_fix,
               "%s%s between %s and %s is slow: %.3g GB/s and %.1f us, where good links have %.3g "
               "GB/s and %.1f us",
               lead, transport, a, b, json_number_at(link, "bandwidth_gb_s"),
               json_number_at(link, "latency_us"), json_number_at(good, "bandwidth_gb_s"),
               json_number_at(good, "latency_us"));
}

/* Returns whether it is to blame: no link of its own is good, and some link of the others' is. */
static bool blame(const struct judge *judge, size_t member) {
  const json_t *worst = NULL;
  bool others_work = false;
  int bad = 0;
  FOR_EACH_ITEM (link, json_object_get(judge->matrix, "links")) {
    bool works = links_state_is(link, "ok");
    others_work |= works;
    if (!touches(link, member) || links_state_is(link, "skipped")) continue;
    if (works) return false;
    if (!worst || links_state_is(link, "broken")) worst = link;
    bad++;
  }
  if (bad < 2 || !others_work) return false;
  char *lead =
      command_format("%s is at fault: all %d of its links that were tried are bad. For example,\n",
                     name_of(judge->matrix, member), bad);
  report_link(judge, worst, lead);
  free(lead);
  return true;
}

/* Broken links first, so that slow ones cannot crowd them out. */
static void report_links(const struct judge *judge, const bool *is_blamed, const char *state) {
  int count = 0;
  FOR_EACH_ITEM (link, json_object_get(judge->matrix, "links")) {
    if (!links_state_is(link, state) || is_blamed[links_end(link, "a")] ||
        is_blamed[links_end(link, "b")])
      continue;
    if (count++ < MOST_NAMED_LINKS) report_link(judge, link, "");
  }
  if (count <= MOST_NAMED_LINKS) return;
  findings_add(judge->findings, LEVEL_NOTE, judge->topic, NULL,
               "%d more are %s; --json has them all", count - MOST_NAMED_LINKS, state);
}

void links_judge(const json_t *matrix, json_t *findings, const char *topic, const char *slow_fix) {
  struct judge judge = {matrix, findings, topic, slow_fix};
  size_t count = json_array_size(json_object_get(matrix, "members")),
         before = json_array_size(findings);
  bool *is_blamed = command_allocate(count, sizeof *is_blamed);
  for (size_t member = 0; member < count; member++) is_blamed[member] = blame(&judge, member);
  report_links(&judge, is_blamed, "broken");
  report_links(&judge, is_blamed, "slow");
  free(is_blamed);
  if (json_array_size(findings) > before) return;
  const json_t *links = json_object_get(matrix, "links"), *first = json_array_get(links, 0);
  const char *route = json_text_at(first, "route");
  findings_add(findings, LEVEL_OK, topic, NULL, "%s works on every link (%zu)%s%s",
               json_text_at(matrix, "transport"), json_array_size(links),
               *route ? ". The first goes from " : "", route);
}

static void print_cell(const json_t *link, bool is_latency) {
  if (!link || links_state_is(link, "skipped")) {
    terminal_print(stdout, STYLE_FAINT, " %7s ", link ? "skipped" : "-");
  } else if (links_state_is(link, "broken")) {
    terminal_print(stdout, STYLE_BAD, " %7s ", "BROKEN");
  } else {
    bool is_slow = links_state_is(link, "slow");
    double figure = json_number_at(link, is_latency ? "latency_us" : "bandwidth_gb_s");
    terminal_print(stdout, is_slow ? STYLE_WARNING : STYLE_PLAIN, " %7.*f%c",
                   figure < 1      ? 3
                   : figure < 1000 ? 1
                                   : 0,
                   figure, is_slow ? '*' : ' ');
  }
}

static void print_columns(const json_t *matrix, const json_t **cells, size_t count, size_t first) {
  size_t end = first + MOST_COLUMNS < count ? first + MOST_COLUMNS : count;
  int width = 0;
  for (size_t row = 0; row < count; row++) {
    int length = (int)strnlen(name_of(matrix, row), MOST_NAME_WIDTH);
    if (length > width) width = length;
  }
  printf("  %*s", width + 4, "");
  for (size_t column = first; column < end; column++)
    terminal_print(stdout, STYLE_FAINT, " %7zu ", column);
  for (size_t row = 0; row < count; row++) {
    terminal_print(stdout, STYLE_PLAIN, "\n  %3zu %-*s", row, width, name_of(matrix, row));
    for (size_t column = first; column < end; column++)
      print_cell(cells[row * count + column], column < row);
  }
  printf("\n");
}

void links_print(const json_t *matrix) {
  size_t count = json_array_size(json_object_get(matrix, "members"));
  const json_t **cells = command_allocate(count * count, sizeof(json_t *));
  FOR_EACH_ITEM (link, json_object_get(matrix, "links")) {
    size_t a = links_end(link, "a"), b = links_end(link, "b");
    if (a < count && b < count) cells[a * count + b] = cells[b * count + a] = link;
  }
  terminal_print(stdout, STYLE_STRONG, "\n%s", json_text_at(matrix, "transport"));
  printf(": GB/s above the diagonal, microseconds below it; * is slow\n");
  for (size_t first = 0; first < count; first += MOST_COLUMNS)
    print_columns(matrix, cells, count, first);
  free(cells);
}
