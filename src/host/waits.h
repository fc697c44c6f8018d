/* What a round waits for, and what it gives back. */
#pragma once

#include "host/shuttle.h"
#include "protocol/ll.h"

SHARED bool has_room(struct link *link, uint32_t slot) {
  if (link_has_room(link->sent + slot, link->credit)) return true;
  link->credit = word_load(link_credit(link->ends.inbox));
  return link_has_room(link->sent + slot, link->credit);
}

/* A slot with another signature never counts as arrived: the monitor ends the call. */
SHARED bool has_arrived(const struct pass *pass, const struct move *move, enum verb verb,
                        uint32_t peer) {
  const struct host *host = pass->host;
  const struct task *task = &host->task;
  struct slot slot = pass_incoming(pass, move, peer);
  uint32_t bytes = move_piece(&pass->job, move, peer).bytes;
  if (task->protocol == PROTOCOL_SIMPLE) cache_expect(shuttle_data(pass, move, peer, false), bytes);
  struct signature theirs;
  if (!slot_signed(slot, task->protocol, &theirs)) return false;
  struct signature ours = signature_for_slot(task->signature, pass->channel->call, bytes);
  if (!signature_equal(ours, theirs)) {
    status_note_mismatch(host->status, pass->number, peer, ours, theirs);
    return false;
  }
  return task->protocol == PROTOCOL_SIMPLE ||
         ll_unpack(slot, host_scratch(host, verb, peer), bytes);
}

SHARED peer_set awaited_for(const struct pass *pass, const struct round *round, enum verb verb) {
  const struct move *move = &round->moves[verb];
  peer_set awaited = 0;
  EACH_PEER(peer, move->from) awaited |= (peer_set)!has_arrived(pass, move, verb, peer) << peer;
  EACH_PEER(peer, move->to) {
    awaited |= (peer_set)!has_room(&pass->channel->links[peer], move_to_slot(move, peer)) << peer;
  }
  return awaited;
}

/* The peers that hold the round up. All channels unpack into one scratch, so each look starts anew.
 */
SHARED peer_set waits_find(const struct pass *pass, const struct round *round) {
  return awaited_for(pass, round, GIVE) | awaited_for(pass, round, REDUCE) |
         awaited_for(pass, round, TAKE);
}

/* For a round that has long been held up. REDUCE's slot comes before TAKE's. */
static inline void waits_show_lack(const struct pass *pass, const struct round *round,
                                   uint32_t peer) {
  for (enum verb verb = REDUCE; verb <= TAKE; verb++) {
    const struct move *move = &round->moves[verb];
    if (!bit_test(move->from, peer) || has_arrived(pass, move, verb, peer)) continue;
    status_note_lack(pass->host->status, pass->number, peer, move_from_slot(move, peer),
                     move_piece(&pass->job, move, peer).bytes);
    return;
  }
}

SHARED void give_credit(const struct pass *pass, peer_set peers) {
  EACH_PEER(peer, peers) {
    struct link *link = &pass->channel->links[peer];
    link_retire(link->ends.inbox, &pass->host->shape, link->received + link->received_now++);
    word_store(link_credit(link->ends.outbox), link->received + link->received_now);
  }
}

/* After the round's moves. GIVE receives nothing. */
SHARED void waits_end(const struct pass *pass, const struct round *round) {
  give_credit(pass, round->moves[REDUCE].from);
  give_credit(pass, round->moves[TAKE].from);
}
