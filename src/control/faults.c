#include "control/faults.h"

#include "control/blame.h"
#include "control/damage.h"
#include "control/history.h"
#include "control/verdict.h"

/* Only channel 0 takes part in every call, so only its call numbers are the program's. */
#define WAIT_FOR_FIRST_CHANNEL (500 * MILLISECOND)
/* A process that ends closes its connections one by one, and may lose its processor in between. */
#define WAIT_FOR_REASON (500 * MILLISECOND)
/* Frameworks take a while over their shutdown, and programs that have recovered go on for long. */
#define BACKSTORY_LIFE (120 * SECOND)

static void dispute(struct monitor *monitor, struct signature ours, const struct neighbour *peer,
                    struct signature theirs) {
  struct note note = verdict_draft(monitor, PRECEDENCE_DISAGREEMENT, ncclInvalidUsage);
  struct text text = text_begin(note.text, sizeof note.text);
  tally_add(&note.finding.tally, ours, monitor->setup.rank);
  tally_add(&note.finding.tally, theirs, peer->rank);
  blame_add_suspicion(&text, monitor->setup.status, &note.finding.tally);
  history_add(&text, &monitor->setup);
  verdict_propose(monitor, &note);
}

static void look_for_mismatch(struct monitor *monitor) {
  const struct status *status = monitor->setup.status;
  if (!word_load(&status->has_mismatch)) return;
  if (!monitor->mismatch_seen_at) monitor->mismatch_seen_at = clock_now();
  bool any_channel = clock_now() - monitor->mismatch_seen_at > WAIT_FOR_FIRST_CHANNEL;
  for (uint32_t channel = 0; channel < (any_channel ? MAX_CHANNELS : 1); channel++) {
    for (uint32_t peer = 0; peer < monitor->setup.peers->count; peer++) {
      const struct mismatch *entry = &status->mismatches[channel][peer];
      struct signature ours;
      struct signature theirs;
      if (!signature_load(&entry->ours, 1, &ours) || !signature_load(&entry->theirs, 1, &theirs))
        continue;
      uint32_t shift = channel == 0 ? 0 : history_latest_collective(status).call.call - ours.call;
      ours.call += shift;
      theirs.call += shift;
      dispute(monitor, ours, monitor->peers[peer], theirs);
    }
  }
}

/* Calls that share a launch share a flag, so one look may mix an entry with the one that it is
 * replacing. A call that has left the record must be forgotten before its number comes again. */
static void compare_wait(struct monitor *monitor, struct neighbour *peer) {
  const struct status *status = monitor->setup.status;
  bool is_over = history_has_finished(status, peer->waiting_in.call);
  struct entry ours = history_find(status, peer->waiting_in.call);
  if (!ours.ticket && !is_over) return;
  if (ours.ticket && !signature_equal(signature_without_bytes(ours.call), peer->waiting_in)) {
    if (signature_equal(ours.call, peer->differing))
      dispute(monitor, ours.call, peer, peer->waiting_in);
    peer->differing = ours.call;
    return;
  }
  peer->waiting_in = (struct signature){0};
}

/* Ranks that disagree may have chosen different links, and so never see each other's signatures.
 * Those that have waited a while show them to their peers this way instead. */
static void compare_waits(struct monitor *monitor, struct wait wait) {
  struct entry latest = monitor->running;
  bool announces = wait.neighbour && wait.kind == FOR_COLLECTIVES && latest.ticket &&
                   latest.call.call != monitor->announced_call;
  if (announces) monitor->announced_call = latest.call.call;
  for (uint32_t index = 0; index < monitor->setup.peers->count; index++) {
    struct neighbour *peer = monitor->peers[index];
    if (announces) {
      note_tell(&peer->line, &(struct note){.kind = NOTE_WAITING,
                                            .waiting_in = signature_without_bytes(latest.call)});
    }
    if (peer->waiting_in.count || peer->waiting_in.what) compare_wait(monitor, peer);
  }
}

static void lose(struct monitor *monitor, const struct neighbour *neighbour, enum link_kind kind) {
  if (neighbour->farewell.departure == DEPARTURE_NONE &&
      clock_now() - neighbour->links[kind].gone_at < WAIT_FOR_REASON)
    return;
  bool has_backstory =
      neighbour->backstory && clock_now() - neighbour->backstory_at < BACKSTORY_LIFE;
  bool has_withdrawn = neighbour->farewell.departure >= DEPARTURE_ABORTED ||
                       neighbour->farewell.departure == DEPARTURE_NONE;
  enum precedence precedence = has_backstory   ? PRECEDENCE_BACKSTORY
                               : has_withdrawn ? PRECEDENCE_WITHDRAWAL
                                               : PRECEDENCE_LOSS;
  struct note note = verdict_draft(monitor, precedence, ncclRemoteError);
  struct text text = text_begin(note.text, sizeof note.text);
  if (has_backstory) {
    text_add(&text, "%s", neighbour->backstory);
    note.finding.root_bytes = (uint32_t)text.length;
    text_add(&text, "\n  After that, ");
  }
  blame_departure(&text, monitor, neighbour, kind);
  verdict_propose(monitor, &note);
}

static void look_for_loss(struct monitor *monitor) {
  uint32_t peer = word_load(&monitor->setup.status->lost) - 1;
  if (peer >= monitor->setup.peers->count) return;
  waits_observe(monitor);
  lose(monitor, monitor->peers[peer], FOR_COLLECTIVES);
}

/* The executor sees no peer in such a wait, and TCP would try for a quarter of an hour. */
static void look_for_futile_flush(struct monitor *monitor, struct wait wait) {
  if (wait.neighbour && wait.neighbour->links[wait.kind].only_flushes &&
      wait.neighbour->farewell.departure == DEPARTURE_CUT_OFF)
    lose(monitor, wait.neighbour, wait.kind);
}

static void dispute_transfer(struct monitor *monitor, const struct transfer_fault *fault) {
  struct note note = verdict_draft(monitor, PRECEDENCE_DISAGREEMENT, ncclInvalidUsage);
  struct text text = text_begin(note.text, sizeof note.text);
  blame_transfer(&text, &monitor->setup, fault);
  verdict_propose(monitor, &note);
}

static void look_for_transfer_fault(struct monitor *monitor) {
  if (!word_load(&monitor->setup.status->has_transfer_fault)) return;
  struct transfer_fault fault = monitor->setup.status->transfer_fault;
  EACH_NEIGHBOUR(each, monitor) {
    if (each->rank != fault.rank || !each->links[FOR_TRANSFERS].connection) continue;
    if (fault.is_mismatch) {
      dispute_transfer(monitor, &fault);
    } else {
      lose(monitor, each, FOR_TRANSFERS);
    }
  }
}

static void look_for_damage(struct monitor *monitor) {
  EACH_NEIGHBOUR(each, monitor) {
    ncclResult_t result =
        damage_look(&monitor->setup, each->rank, each->links[FOR_TRANSFERS].connection);
    if (result == ncclSuccess) continue;
    struct note note = verdict_draft(monitor, PRECEDENCE_FAULT, result);
    text_copy_lines(note.text, sizeof note.text, error_text(), ERROR_TEXT_BYTES);
    verdict_propose(monitor, &note);
  }
}

/* A sender whose data is at fault may have left already, so losses come last. */
void faults_look(struct monitor *monitor, struct wait wait) {
  look_for_damage(monitor);
  look_for_mismatch(monitor);
  compare_waits(monitor, wait);
  look_for_transfer_fault(monitor);
  look_for_loss(monitor);
  look_for_futile_flush(monitor, wait);
}

bool faults_is_orderly(uint32_t departure) {
  return departure >= DEPARTURE_EXITED && departure <= DEPARTURE_FINALIZED;
}

struct farewell faults_farewell(const struct neighbour *neighbour, enum departure departure) {
  return (struct farewell){departure, neighbour->pair != NULL, waits_messages(neighbour)};
}

static bool report_surplus(const struct monitor *monitor, uint32_t sender, uint32_t sent,
                           uint32_t receiver, uint32_t received) {
  if ((int32_t)(sent - received) <= 0) return false;
  char buffer[ERROR_TEXT_BYTES];
  struct text text = text_begin(buffer, sizeof buffer);
  blame_unreceived(&text, &monitor->setup, sender, sent, receiver, received);
  error_publish(error_set(ncclInvalidUsage, "%s", buffer));
  return true;
}

/* What the neighbour sent can still be received until this rank ends too. */
void faults_settle_messages(struct monitor *monitor, enum departure departure) {
  uint32_t rank = monitor->setup.rank;
  if (departure && !faults_is_orderly(departure)) return;
  EACH_NEIGHBOUR(each, monitor) {
    const struct farewell *theirs = &each->farewell;
    bool is_final = each->line.has_closed || departure;
    if (!is_final || each->has_settled || !faults_is_orderly(theirs->departure)) continue;
    struct farewell ours = faults_farewell(each, departure);
    if (!ours.has_counted || !theirs->has_counted) continue;
    each->has_settled =
        report_surplus(monitor, rank, ours.messages.sent, each->rank, theirs->messages.received) ||
        (departure &&
         report_surplus(monitor, each->rank, theirs->messages.sent, rank, ours.messages.received));
  }
}
