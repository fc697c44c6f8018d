#include "status/waits.h"

#include <stdlib.h>
#include <string.h>

#include "command.h"
#include "json.h"
#include "stored.h"

/* A rank in a shorter wait is at work. */
#define SHORTEST_WAIT 0.5

enum { MOST_LINES = 8 };

/* Where a wait may end. A later one is likelier to have caused the others. */
enum ending { ENDS_NOWHERE, ENDS_UNKNOWN, ENDS_LATE, ENDS_AT_LINK, ENDS_ABSENT };

struct search {
  bool looks_back;
  struct seat **queue;
  size_t taken;
  size_t added;
  enum ending ending;
  struct seat *waiter; /* the last on the way to the root */
  struct seat *root;
  const json_t *link;
};

static bool is_blocked(const struct seat *seat) {
  return seat_waited(seat) >= SHORTEST_WAIT;
}

static const json_t *latest_collective(const struct seat *seat) {
  const json_t *recent = json_object_get(seat->data, "recent");
  for (size_t i = json_array_size(recent); i-- > 0;) {
    if (json_object_get(json_array_get(recent, i), "number")) return json_array_get(recent, i);
  }
  return NULL;
}

static bool has_finished_call_of(const struct seat *seat, const struct seat *waiter) {
  const json_t *theirs = latest_collective(seat);
  int32_t lead = (int32_t)((uint32_t)stored_number(theirs, "number") -
                           (uint32_t)stored_number(latest_collective(waiter), "number"));
  return theirs && (lead > 0 || (lead == 0 && json_is_true(json_object_get(theirs, "finished"))));
}

/* The seat whose wait keeps this one from going on: itself, or another communicator's on the same
 * device of its process. NULL if there is none. */
static struct seat *find_blocker(struct seat *seat) {
  if (is_blocked(seat)) return seat;
  struct seat *longest = NULL;
  for (struct seat *each = seat->sibling; each && each != seat; each = each->sibling) {
    if (is_blocked(each) && each->communicator != seat->communicator &&
        stored_number(each->data, "gpu") == stored_number(seat->data, "gpu") &&
        (!longest || seat_waited(each) > seat_waited(longest)))
      longest = each;
  }
  return longest;
}

static enum ending find_ending(const struct seat *waiter, const json_t *link, struct seat *peer) {
  if (peer->state == SEAT_SILENT || peer->state == SEAT_GONE) return ENDS_ABSENT;
  bool is_collective = strcmp(json_text_at(link, "use"), "collectives") == 0;
  if (stored_number(link, "stalled_ms") > 0 ||
      (is_collective && has_finished_call_of(peer, waiter)))
    return ENDS_AT_LINK;
  if (peer->state == SEAT_UNKNOWN) return ENDS_UNKNOWN;
  return find_blocker(peer) ? ENDS_NOWHERE : ENDS_LATE;
}

static struct seat *awaited_across(const struct seat *seat, const json_t *link) {
  bool is_long = (double)stored_number(link, "waited_ms") / 1e3 >= SHORTEST_WAIT;
  return is_long ? seat_across(seat, link) : NULL;
}

static void reach(struct search *search, struct seat *seat, struct seat *from) {
  if (seat->is_reached) return;
  seat->is_reached = true;
  seat->awaited_by = from;
  search->queue[search->added++] = seat;
}

static void follow(struct search *search, struct seat *waiter) {
  FOR_EACH_ITEM (link, json_object_get(waiter->data, "links")) {
    struct seat *peer = awaited_across(waiter, link);
    if (!peer) continue;
    enum ending ending = find_ending(waiter, link, peer);
    if (search->looks_back && peer->state == SEAT_GONE) ending = ENDS_UNKNOWN;
    if (ending == ENDS_NOWHERE) reach(search, find_blocker(peer), waiter);
    if (ending == ENDS_LATE) peer->is_reached = true;
    if (ending <= search->ending) continue;
    search->ending = ending;
    search->waiter = waiter;
    search->root = peer;
    search->link = link;
  }
}

static void search_from(struct search *search, struct seat *seat) {
  reach(search, seat, NULL);
  while (search->taken < search->added) follow(search, search->queue[search->taken++]);
}

static void add_wait(struct text *text, const struct seat *seat) {
  text_add(text, "\n  ");
  seat_add_name(text, seat);
  verdict_add_communicator(text, seat);
  text_add(text, " has waited ");
  stored_add_duration(text, seat_waited(seat));
  text_add(text, " for ");
  seat_add_awaited(text, seat);
  text_add(text, " in %s", stored_name(seat->data, "call"));
}

/* The waits from `first`, or from the start of the way if that is NULL, up to `last`. Those nearest
 * to the root tell most. */
static void add_way(struct text *text, const struct seat *first, const struct seat *last) {
  const struct seat *way[MOST_LINES];
  int count = 0;
  for (const struct seat *each = last; each; each = each == first ? NULL : each->awaited_by) {
    way[count < MOST_LINES ? count : MOST_LINES - 1] = each;
    count++;
  }
  for (int i = count < MOST_LINES ? count : MOST_LINES; i-- > 0;) {
    add_wait(text, way[i]);
    if (i == MOST_LINES - 1 && count > MOST_LINES)
      text_add(text, "\n  (%d more waits lie on the way)", count - MOST_LINES);
  }
}

static bool is_late_too(const struct seat *late, const struct seat *other) {
  return other != late && other->is_reached && !is_blocked(other);
}

static void add_doings(struct text *text, const struct seat *late) {
  const json_t *recent = json_object_get(late->data, "recent");
  json_t *latest = json_array_get(recent, json_array_size(recent) - 1);
  if (latest) {
    text_add(text, "\n  Its latest call there, ");
    stored_add_duration(text, (double)stored_number(late->data, "quiet_ms") / 1e3);
    text_add(text, " ago: ");
    verdict_add_recent_call(text, latest);
  } else {
    text_add(text, "\n  It has started no call there.");
  }
  if (json_object_get(late->data, "enqueued")) {
    text_add(text, "\n  It has enqueued calls up to %s, but its GPU is held up by earlier work.",
             stored_name(late->data, "enqueued"));
  } else if (late->state == SEAT_IDLE) {
    int pid = (int)stored_number(late->data, "pid");
    text_add(text, "\n  It is alive, and waits in no call. See what it is doing, on host %s: ",
             json_text_at(late->data, "host"));
    text_add(text, "py-spy dump --pid %d, or gdb -p %d", pid, pid);
  }
}

static void tell_of_late_rank(struct verdict *verdict, const struct search *search) {
  struct text *text = verdict_begin(verdict, "late", search->root);
  text_add(text, " is late");
  verdict_add_communicator(text, search->root);
  add_way(text, NULL, search->waiter);
  add_doings(text, search->root);
  const struct communicator *communicator = search->root->communicator;
  for (int rank = 0; rank < communicator->size; rank++) {
    if (!is_late_too(search->root, &communicator->seats[rank])) continue;
    text_add(text, "\n  Also late: ");
    seat_add_alike(text, search->root, is_late_too);
    break;
  }
}

static const char LINK_ADVICE[] =
    "\n  Unless the link is only slow, data is being lost. After 30 s the job's own output says "
    "more.";

static void tell_of_link(struct verdict *verdict, const struct search *search) {
  struct text *text = verdict_begin(verdict, "link", NULL);
  text_add(text, "the link between ");
  seat_add_name(text, search->waiter);
  text_add(text, " and ");
  seat_add_name(text, search->root);
  text_add(text, " via %s seems to have stalled", json_text_at(search->link, "transport"));
  add_way(text, NULL, search->waiter);
  text_add(text, stored_number(search->link, "stalled_ms") > 0
                     ? "\n  The counts at its two ends stand apart."
                     : "\n  The other rank has finished that call.");
  text_add(text, "%s", LINK_ADVICE);
}

static struct seat *next_blocker(const struct seat *seat) {
  FOR_EACH_ITEM (link, json_object_get(seat->data, "links")) {
    if (awaited_across(seat, link)) return find_blocker(awaited_across(seat, link));
  }
  return NULL;
}

/* Every awaited rank is blocked, so any way leads into a cycle. */
static void tell_of_cycle(struct verdict *verdict, const struct job_view *job, struct seat *first) {
  EACH_SEAT(seat, job) seat->is_reached = false;
  struct seat *last = NULL;
  for (; !first->is_reached; last = first, first = next_blocker(first)) {
    first->is_reached = true;
    first->awaited_by = last;
  }
  bool is_one_call = true;
  for (const struct seat *each = last; each && each != first; each = each->awaited_by) {
    is_one_call &= each->communicator == first->communicator &&
                   strcmp(json_text_at(each->data, "call"), json_text_at(first->data, "call")) == 0;
  }
  struct text *text = verdict_begin(verdict, is_one_call ? "link" : "cycle", NULL);
  text_add(text, "ranks wait for each other in %s", is_one_call ? "one call" : "a cycle");
  add_way(text, first, last);
  text_add(text, "%s",
           is_one_call ? LINK_ADVICE
                       : "\n  Only another thread or stream could end it. Do all ranks make their "
                         "calls in the same order, across communicators too?");
}

bool waits_judge(struct verdict *verdict, const struct job_view *job, double seconds,
                 bool looks_back) {
  if (seconds < SHORTEST_WAIT) seconds = SHORTEST_WAIT;
  struct seat *longest = NULL;
  EACH_SEAT(seat, job) {
    if (seat_waited(seat) >= (longest ? seat_waited(longest) : seconds)) longest = seat;
  }
  if (!longest) return false;
  EACH_SEAT(seat, job) seat->is_reached = false;
  struct search search = {looks_back,
                          .queue = command_allocate(job->seat_count, sizeof(struct seat *))};
  search_from(&search, longest);
  EACH_SEAT(seat, job) {
    if (seat_waited(seat) >= seconds) search_from(&search, seat);
  }
  free(search.queue);
  if (search.ending == ENDS_NOWHERE) {
    tell_of_cycle(verdict, job, longest);
  } else if (search.ending == ENDS_LATE) {
    tell_of_late_rank(verdict, &search);
  } else if (search.ending == ENDS_AT_LINK) {
    tell_of_link(verdict, &search);
  } else {
    add_way(verdict_begin_absence(verdict, search.root), NULL, search.waiter);
    verdict_end_absence(verdict);
  }
  return true;
}
