#include "control/history.h"

#include "control/words.h"

enum { QUOTED_CALLS = 3 };

/* One that is being written counts as none. */
static struct entry read_entry(const struct flagged_signature *words) {
  struct entry entry = {.ticket = (ticket_number)(word_acquire_flagged(words->pairs) >> 32)};
  return entry.ticket && signature_load(words, entry.ticket, &entry.call) ? entry
                                                                          : (struct entry){0};
}

/* Right across the wrap. */
static bool is_after(uint32_t number, uint32_t other) {
  return (int32_t)(number - other) > 0;
}

/* Empty calls can leave an entry alone for so long that its number looks new, so the search starts
 * from the last call to have finished, unless calls go by faster than that. */
struct entry history_latest_collective(const struct status *status) {
  uint32_t finished = word_load(&status->finished);
  struct entry latest = history_find(status, finished + 1);
  if (!latest.ticket) latest = history_find(status, finished);
  if (latest.ticket) return latest;
  for (int i = 0; i < RECORD_CALLS; i++) {
    struct entry entry = read_entry(&status->record.collectives[i]);
    if (entry.ticket && (!latest.ticket || is_after(entry.call.call, latest.call.call)))
      latest = entry;
  }
  return latest;
}

struct entry history_latest_transfers(const struct status *status) {
  return read_entry(&status->record.transfers);
}

bool history_ends_in_transfers(const struct status *status) {
  struct entry transfers = history_latest_transfers(status);
  return transfers.ticket && transfers.call.call == history_latest_collective(status).call.call;
}

struct entry history_find(const struct status *status, uint32_t number) {
  for (int i = 0; i < RECORD_CALLS; i++) {
    struct entry entry = read_entry(&status->record.collectives[i]);
    if (entry.ticket && entry.call.call - number <= signature_bytes(entry.call)) return entry;
  }
  return (struct entry){0};
}

int history_list(const struct status *status, struct entry *entries, int most) {
  int count = 0;
  for (struct entry entry = history_latest_collective(status); entry.ticket && count < most;) {
    entries[count++] = entry;
    entry = history_find(status, entry.call.call - signature_bytes(entry.call) - 1);
  }
  return count;
}

bool history_has_finished(const struct status *status, uint32_t number) {
  uint32_t latest = history_latest_collective(status).call.call;
  if (latest != number) return is_after(latest, number);
  return word_load(&status->finished) == number || history_ends_in_transfers(status);
}

static void add_transfers(struct text *text, struct signature summary) {
  text_add(text, "\n    then      ");
  words_add_call(text, summary);
}

struct entry history_enqueued(const struct monitor_setup *setup) {
  struct entry latest = read_entry(&setup->journal->latest);
  return latest.ticket == word_load(&setup->status->record.direct) ? (struct entry){0} : latest;
}

static void add_enqueued(struct text *text, const struct monitor_setup *setup) {
  struct entry enqueued = history_enqueued(setup);
  if (!enqueued.ticket) return;
  text_add(text, "\n    enqueued, but not started by the GPU: calls up to ");
  if (signature_call(enqueued.call).collective < COLLECTIVE_COUNT) {
    words_add_collective(text, enqueued.call);
  } else {
    words_add_transfer(text, enqueued.call);
  }
}

void history_add(struct text *text, const struct monitor_setup *setup) {
  const struct status *status = setup->status;
  struct entry transfers = history_latest_transfers(status);
  struct entry quoted[QUOTED_CALLS];
  int count = history_list(status, quoted, QUOTED_CALLS);
  bool has_any = count > 0 || transfers.ticket;
  text_add(text, has_any ? "\n  The latest calls of rank %u:" : "\n  Rank %u has started no call.",
           setup->rank);
  if (transfers.ticket && transfers.call.call == 0) add_transfers(text, transfers.call);
  while (count-- > 0) {
    struct signature call = quoted[count].call;
    text_add(text, "\n    call %-4u ", call.call);
    words_add_collective(text, call);
    text_add(text, history_has_finished(status, call.call) ? ", finished" : ", started");
    if (transfers.ticket && transfers.call.call == call.call) add_transfers(text, transfers.call);
  }
  add_enqueued(text, setup);
}
