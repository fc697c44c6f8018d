#include "status/print.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "command.h"
#include "json.h"
#include "size.h"
#include "stored.h"
#include "terminal.h"

/* A job of more ranks, counting each communicator's, would not be read to its end. */
enum { FEW_SEATS = 8, MOST_KINDS = 12, MOST_COMMUNICATORS = 24, LINE_BYTES = 2048 };

static void add_time(struct text *text, int64_t milliseconds) {
  char stamp[64] = "";
  struct tm parts;
  time_t seconds = milliseconds / 1000;
  if (localtime_r(&seconds, &parts)) strftime(stamp, sizeof stamp, "%F %T %Z", &parts);
  text_add(text, "%s", stamp);
}

static void add_counts(struct text *text, const json_t *link, const char *key, const char *label) {
  const json_t *counts = json_object_get(link, key);
  if (!counts) return;
  text_add(text, "; %s %s out, %s in", label,
           size_in_words((double)stored_number(counts, "sent")).text,
           size_in_words((double)stored_number(counts, "received")).text);
}

static void print_link(json_t *link, bool is_first) {
  char buffer[LINE_BYTES];
  struct text text = text_begin(buffer, sizeof buffer);
  text_add(&text, "rank %" PRId64 ", %s via %s", stored_number(link, "rank"),
           stored_name(link, "use"), stored_name(link, "transport"));
  add_counts(&text, link, "recent_bytes", "these calls");
  add_counts(&text, link, "message_bytes", "messages");
  add_counts(&text, link, "wire_bytes", "ever");
  if (json_object_get(link, "stalled_ms")) text_add(&text, "; stalled");
  terminal_print(stdout, STYLE_FAINT, "      %-7s%s\n", is_first ? "links" : "", buffer);
}

static void print_details(const struct seat *seat) {
  FOR_EACH_ITEM (entry, json_object_get(seat->data, "recent")) {
    char buffer[LINE_BYTES];
    struct text text = text_begin(buffer, sizeof buffer);
    verdict_add_recent_call(&text, entry);
    terminal_print(stdout, STYLE_FAINT, "      %-7s%s\n", entry_index == 0 ? "calls" : "", buffer);
  }
  FOR_EACH_ITEM (entry, json_object_get(seat->data, "links")) print_link(entry, entry_index == 0);
  int64_t omitted = stored_number(seat->data, "omitted_links");
  if (omitted) terminal_print(stdout, STYLE_FAINT, "%13sand %" PRId64 " more\n", "", omitted);
}

/* What ranks that are alike have in common. */
static void add_state(struct text *text, const struct seat *seat) {
  text_add(text, "%s", SEAT_STATE_NAMES[seat->state]);
  if (seat->state == SEAT_GONE) text_add(text, ": it %s", stored_name(seat->data, "why"));
  if (json_object_get(seat->data, "call"))
    text_add(text, " in %s", stored_name(seat->data, "call"));
  if (json_object_get(seat->data, "enqueued"))
    text_add(text, "; enqueued up to %s", stored_name(seat->data, "enqueued"));
}

static void add_wait(struct text *text, const struct seat *seat) {
  if (seat->state == SEAT_WAITING) {
    text_add(text, "; for ");
    seat_add_awaited(text, seat);
    text_add(text, ", ");
    stored_add_duration(text, seat_waited(seat));
    return;
  }
  const char *key = seat->state == SEAT_IDLE ? "quiet_ms" : "init_ms";
  if (stored_number(seat->data, key) <= 0) return;
  text_add(text, " for ");
  stored_add_duration(text, (double)stored_number(seat->data, key) / 1e3);
}

static enum style style_of(const struct seat *seat, const struct verdict *verdict) {
  return seat == verdict->culprit || seat->state == SEAT_FAILED ? STYLE_BAD : STYLE_PLAIN;
}

static void print_seat(const struct seat *seat, const struct verdict *verdict) {
  char buffer[LINE_BYTES];
  struct text text = text_begin(buffer, sizeof buffer);
  seat_add_name(&text, seat);
  if (json_object_get(seat->data, "gpu"))
    text_add(&text, " on GPU %" PRId64, stored_number(seat->data, "gpu"));
  text_add(&text, ": ");
  add_state(&text, seat);
  add_wait(&text, seat);
  terminal_print(stdout, style_of(seat, verdict), "  %s\n", buffer);
}

static bool are_alike(const struct seat *one, const struct seat *other) {
  static const char *const KEYS[] = {"call", "enqueued", "why"};
  bool is_alike = one->state == other->state;
  for (size_t i = 0; i < sizeof KEYS / sizeof *KEYS; i++)
    is_alike &= strcmp(json_text_at(one->data, KEYS[i]), json_text_at(other->data, KEYS[i])) == 0;
  return is_alike;
}

/* Marks them as `shown`, and returns how many they are. */
static int print_alike(const struct seat *first, const struct verdict *verdict, bool *shown) {
  const struct communicator *communicator = first->communicator;
  double longest = 0;
  int count = 0;
  for (const struct seat *each = first; each < communicator->seats + communicator->size; each++) {
    if (!are_alike(first, each)) continue;
    shown[seat_rank(each)] = true;
    count++;
    if (seat_waited(each) > longest) longest = seat_waited(each);
  }
  if (count == 1) {
    print_seat(first, verdict);
    return count;
  }
  char buffer[LINE_BYTES];
  struct text text = text_begin(buffer, sizeof buffer);
  seat_add_alike(&text, first, are_alike);
  text_add(&text, ": ");
  add_state(&text, first);
  if (longest > 0) text_add(&text, "; for up to ");
  if (longest > 0) stored_add_duration(&text, longest);
  terminal_print(stdout, STYLE_PLAIN, "  %s\n", buffer);
  return count;
}

static void print_folded(const struct communicator *communicator, const struct verdict *verdict) {
  bool *shown = command_allocate((size_t)communicator->size, sizeof *shown);
  int left = communicator->size;
  for (int rank = 0, kinds = 0; rank < communicator->size && kinds < MOST_KINDS; rank++) {
    if (shown[rank]) continue;
    left -= print_alike(&communicator->seats[rank], verdict, shown);
    kinds++;
  }
  if (left > 0) printf("  and %d more ranks\n", left);
  free(shown);
}

static void print_communicator(const struct communicator *communicator,
                               const struct verdict *verdict, bool shows_all) {
  char buffer[LINE_BYTES];
  struct text text = text_begin(buffer, sizeof buffer);
  stored_add_communicator(&text, communicator->name, communicator->id);
  if (communicator->name[0]) text_add(&text, " (%s)", communicator->id);
  terminal_print(stdout, STYLE_STRONG, "\n%s, %d rank%s\n", buffer, communicator->size,
                 communicator->size == 1 ? "" : "s");
  if (!shows_all) print_folded(communicator, verdict);
  for (int rank = 0; shows_all && rank < communicator->size; rank++) {
    print_seat(&communicator->seats[rank], verdict);
    print_details(&communicator->seats[rank]);
  }
}

static void print_verdict(const struct verdict *verdict, const json_t *origin) {
  int headline = (int)strcspn(verdict->buffer, "\n");
  terminal_print(stdout, verdict->is_trouble ? STYLE_BAD : STYLE_GOOD, "%.*s", headline,
                 verdict->buffer);
  terminal_print(stdout, STYLE_PLAIN, "%s\n", verdict->buffer + headline);
  const char *event = json_text_at(origin, "event");
  if (!event[0]) return;
  char buffer[LINE_BYTES];
  struct text text = text_begin(buffer, sizeof buffer);
  add_time(&text, stored_number(origin, "time_ms"));
  if (strncmp(event, verdict->buffer, strlen(event)) != 0)
    text_add(&text, ", because %.*s", (int)strcspn(event, "\n"), event);
  terminal_print(stdout, STYLE_PLAIN, "\nSaved at %s\n", buffer);
}

void status_print(const struct job_view *job, const json_t *origin, const struct verdict *verdict,
                  bool shows_all) {
  print_verdict(verdict, origin);
  shows_all |= job->seat_count <= FEW_SEATS;
  size_t omitted = 0;
  for (size_t i = 0; i < job->count; i++) {
    bool has_culprit = verdict->culprit && verdict->culprit->communicator == job->communicators[i];
    bool is_shown = shows_all || has_culprit || i < MOST_COMMUNICATORS;
    if (is_shown) print_communicator(job->communicators[i], verdict, shows_all);
    omitted += !is_shown;
  }
  if (omitted) printf("\nand %zu more communicators\n", omitted);
  if (!shows_all) printf("\n--all shows each rank, with its recent calls and its links.\n");
}

static json_t *communicator_json(const struct communicator *communicator) {
  json_t *ranks = json_array();
  for (int rank = 0; rank < communicator->size; rank++) {
    json_t *data = communicator->seats[rank].data;
    json_array_append_new(
        ranks, data ? json_incref(data) : json_pack("{si ss}", "rank", rank, "state", "unknown"));
  }
  return json_pack("{ss ss si so}", "id", communicator->id, "name", communicator->name, "size",
                   communicator->size, "ranks", ranks);
}

json_t *status_json(const struct job_view *job, const json_t *origin,
                    const struct verdict *verdict) {
  json_t *head = json_pack("{ss sb so}", "kind", verdict->kind, "trouble", verdict->is_trouble,
                           "text", json_text(verdict->buffer));
  if (verdict->culprit) {
    json_object_set_new(head, "communicator", json_string(verdict->culprit->communicator->id));
    json_object_set_new(head, "rank", json_integer(seat_rank(verdict->culprit)));
  }
  json_t *communicators = json_array();
  for (size_t i = 0; i < job->count; i++)
    json_array_append_new(communicators, communicator_json(job->communicators[i]));
  return json_pack("{so sO* sO* sO* so}", "verdict", head, "time_ms",
                   json_object_get(origin, "time_ms"), "reason", json_object_get(origin, "reason"),
                   "event", json_object_get(origin, "event"), "communicators", communicators);
}

void status_print_saved(const json_t *list) {
  FOR_EACH_ITEM (entry, list) {
    char buffer[LINE_BYTES];
    struct text text = text_begin(buffer, sizeof buffer);
    const char *event = json_text_at(entry, "event");
    add_time(&text, stored_number(entry, "time_ms"));
    terminal_print(stdout, STYLE_PLAIN, "%s  %.*s\n", buffer, (int)strcspn(event, "\n"), event);
    terminal_print(stdout, STYLE_FAINT, "  %s\n", json_text_at(entry, "file"));
  }
}
