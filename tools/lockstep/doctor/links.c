#include "doctor/links.h"

#include <stdlib.h>
#include <string.h>

#include "command.h"
#include "terminal.h"

/* Each failure may cost a whole timeout, so a member is given up after a few. */
enum { MOST_FAILURES = 3, MOST_SECOND_TRIES = 64 };

/* A link is slow with less than half the bandwidth of a good one, or with four times its latency
 * and this much more. Hops through switches alone stay below that. */
#define LATENCY_SLACK_US 20.0

struct record {
  int successes;
  int failures; /* with partners that do work */
};

size_t links_end(const json_t *link, const char *end) {
  return (size_t)json_number_at(link, end);
}

bool links_state_is(const json_t *link, const char *state) {
  return strcmp(json_text_at(link, "state"), state) == 0;
}

static void set_state(json_t *link, const char *state) {
  json_object_set_new(link, "state", json_string(state));
}

static bool is_given_up(const struct record *record) {
  return record->successes == 0 && record->failures >= MOST_FAILURES;
}

static void try_round(json_t *round, struct record *records, struct links_tester tester) {
  json_t *outcomes = tester.try_links(tester.context, round);
  FOR_EACH_ITEM (link, round) {
    json_object_update(link, json_array_get(outcomes, link_index));
    bool works = !json_object_get(link, "error");
    set_state(link, works ? "ok" : "broken");
    struct record *a = &records[links_end(link, "a")], *b = &records[links_end(link, "b")];
    a->failures += !works && b->successes > 0;
    b->failures += !works && a->successes > 0;
    a->successes += works;
    b->successes += works;
  }
  json_decref(outcomes);
}

/* In round r, those meet whose numbers add up to r, modulo the count. */
static void try_all(json_t *links, size_t count, struct links_tester tester) {
  struct record *records = command_allocate(count, sizeof *records);
  for (size_t sum = 0; sum < count; sum++) {
    if (terminal_is_live(stderr))
      fprintf(stderr, "testing links: round %zu of %zu\r", sum + 1, count);
    json_t *round = json_array();
    for (size_t a = 0; a < count; a++) {
      size_t b = (sum + count - a) % count;
      if (b <= a) continue;
      json_t *link = json_pack("{si si ss}", "a", (int)a, "b", (int)b, "state", "skipped");
      if (!is_given_up(&records[a]) && !is_given_up(&records[b])) json_array_append(round, link);
      json_array_append_new(links, link);
    }
    if (json_array_size(round) > 0) try_round(round, records, tester);
    json_decref(round);
  }
  if (terminal_is_live(stderr)) fprintf(stderr, "\033[K");
  free(records);
}

static int compare_numbers(const void *one, const void *other) {
  double a = *(const double *)one, b = *(const double *)other;
  return (a > b) - (a < b);
}

static bool are_alike(const json_t *one, const json_t *other) {
  return !json_object_get(other, "error") && !links_state_is(other, "skipped") &&
         strcmp(json_text_at(one, "via"), json_text_at(other, "via")) == 0 &&
         strcmp(json_text_at(one, "medium"), json_text_at(other, "medium")) == 0;
}

/* The better quartile of the links like this one. One bad member of three or four spoils the
 * median. */
static double good_figure(const json_t *links, const json_t *like, const char *key, bool is_high) {
  double *figures = command_allocate(json_array_size(links), sizeof *figures);
  size_t count = 0;
  FOR_EACH_ITEM (link, links) {
    if (are_alike(like, link)) figures[count++] = json_number_at(link, key);
  }
  qsort(figures, count, sizeof *figures, compare_numbers);
  double figure = count == 0 ? 0 : figures[is_high ? count - 1 - count / 4 : count / 4];
  free(figures);
  return figure;
}

static void mark_slow(const json_t *links) {
  const json_t *sample = NULL;
  double bandwidth = 0, latency = 0;
  FOR_EACH_ITEM (link, links) {
    if (!are_alike(link, link)) continue;
    if (!sample || !are_alike(sample, link)) {
      bandwidth = good_figure(links, link, "bandwidth_gb_s", true);
      latency = good_figure(links, link, "latency_us", false);
      sample = link;
    }
    bool is_slow = json_number_at(link, "bandwidth_gb_s") < bandwidth / 2 ||
                   json_number_at(link, "latency_us") > 4 * latency + LATENCY_SLACK_US;
    set_state(link, is_slow ? "slow" : "ok");
    json_object_set_new(link, "good",
                        json_pack("{sf sf}", "latency_us", latency, "bandwidth_gb_s", bandwidth));
  }
}

/* The others of its round may have been in its way, so it counts with its better figures. */
static void try_alone(json_t *link, struct links_tester tester) {
  json_t *round = json_pack("[O]", link), *outcomes = tester.try_links(tester.context, round);
  json_t *again = json_array_get(outcomes, 0);
  if (json_object_get(again, "error")) {
    json_object_update(link, again);
    set_state(link, "broken");
  } else {
    if (json_number_at(again, "latency_us") < json_number_at(link, "latency_us"))
      json_object_set(link, "latency_us", json_object_get(again, "latency_us"));
    if (json_number_at(again, "bandwidth_gb_s") > json_number_at(link, "bandwidth_gb_s"))
      json_object_set(link, "bandwidth_gb_s", json_object_get(again, "bandwidth_gb_s"));
  }
  json_decref(outcomes);
  json_decref(round);
}

json_t *links_measure(const char *transport, json_t *members, struct links_tester tester) {
  json_t *links = json_array();
  try_all(links, json_array_size(members), tester);
  mark_slow(links);
  int tries = 0;
  FOR_EACH_ITEM (link, links) {
    if (links_state_is(link, "slow") && tries++ < MOST_SECOND_TRIES) try_alone(link, tester);
  }
  mark_slow(links);
  return json_pack("{so so so}", "transport", json_text(transport), "members", members, "links",
                   links);
}
