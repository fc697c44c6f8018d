#include "control/journal.h"

#include <stdatomic.h>

static _Atomic ticket_number last_ticket;

static ticket_number draw_ticket(void) {
  ticket_number drawn = 0;
  while (drawn == 0) drawn = atomic_fetch_add(&last_ticket, TICKET_STEP);
  return drawn;
}

/* Right across the wrap. */
static bool is_before(ticket_number one, ticket_number other) {
  return (int32_t)(one - other) < 0;
}

void journal_open(struct journal *journal, bool mixes_graphs) {
  *journal = (struct journal){.mixes_graphs = mixes_graphs, .lock = PTHREAD_MUTEX_INITIALIZER};
}

/* Counts back from the newest. NULL past the oldest that is kept. */
static struct run *run_at(struct journal *journal, uint32_t age) {
  if (age >= smaller(journal->run_count, JOURNAL_RUNS)) return NULL;
  return &journal->runs[(journal->run_count - 1 - age) % JOURNAL_RUNS];
}

ticket_number journal_add(struct journal *journal, uint64_t line, struct signature call) {
  ticket_number drawn = draw_ticket();
  struct run *newest = run_at(journal, 0);
  signature_store(&journal->latest, call, drawn);
  if (newest && newest->line == line) {
    word_store(&newest->last, drawn);
    return drawn;
  }
  pthread_mutex_lock(&journal->lock);
  journal->runs[journal->run_count++ % JOURNAL_RUNS] = (struct run){line, drawn, drawn};
  pthread_mutex_unlock(&journal->lock);
  return drawn;
}

ticket_number journal_add_captured(struct journal *journal, uint64_t line) {
  ticket_number drawn = draw_ticket() | TICKET_CAPTURED;
  pthread_mutex_lock(&journal->lock);
  journal->has_other_captures |= journal->captured.last && journal->captured.line != line;
  journal->captured.line = line;
  word_store(&journal->captured.last, drawn);
  pthread_mutex_unlock(&journal->lock);
  return drawn;
}

uint64_t journal_mark(struct journal *journal) {
  uint64_t direct = word_acquire_flagged(journal->latest.pairs) >> 32;
  return direct << 32 | word_load(&journal->captured.last);
}

static const struct run *find_run(struct journal *journal, ticket_number launch) {
  if (launch & TICKET_CAPTURED) return journal->has_other_captures ? NULL : &journal->captured;
  const struct run *run = NULL;
  for (uint32_t age = 0; (run = run_at(journal, age)) && is_before(launch, run->first);) age++;
  return run;
}

/* That of the first direct launch after `started`, which is zero if none has. */
static const struct run *find_next_run(struct journal *journal, ticket_number started) {
  const struct run *next = NULL;
  for (uint32_t age = 0; age < journal->run_count; age++) {
    const struct run *run = run_at(journal, age);
    if (!run) return NULL;
    if (started && !is_before(started, word_load(&run->last))) break;
    next = run;
    if (started && !is_before(started, run->first)) break;
  }
  return next;
}

/* An unstarted launch on the blocker's line must come after it. But nothing shows which graph has
 * been replayed, or in what order with direct launches, so there must be no choice. */
static bool is_on_line(struct journal *journal, ticket_number started, uint64_t line,
                       ticket_number blocker) {
  if (word_load(&journal->captured.last) == 0) {
    const struct run *next = find_next_run(journal, started);
    return next && next->line == line;
  }
  const struct run *newest = run_at(journal, 0);
  return journal->mixes_graphs && !journal->has_other_captures && journal->captured.line == line &&
         is_before(blocker, journal->captured.last) &&
         (!newest || word_load(&newest->last) == started);
}

bool journal_is_behind(struct journal *journal, ticket_number started, struct journal *other,
                       ticket_number blocker) {
  pthread_mutex_lock(&other->lock);
  const struct run *run = find_run(other, blocker);
  uint64_t line = run ? run->line : 0;
  pthread_mutex_unlock(&other->lock);
  pthread_mutex_lock(&journal->lock);
  bool is_behind = run && is_on_line(journal, started, line, blocker);
  pthread_mutex_unlock(&journal->lock);
  return is_behind;
}
