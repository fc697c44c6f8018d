/* The moves of a round, once it has all that it waits for. */
#pragma once

#include <string.h>

#include "host/shuttle.h"
#include "protocol/ll.h"

SHARED const char *input_of(const struct host *host, struct piece piece) {
  if (piece.bytes == 0) return host->multiplied; /* the input may be NULL */
  const char *input = host->task.input + piece.input;
  if (!host->task.factor.applies) return input;
  reduce_by_factor(host->reduce, &host->task, host->multiplied, input, piece.bytes);
  return host->multiplied;
}

/* A call that reduces reads and writes its output between the copies, and gains nothing. */
SHARED uint64_t fresh_in_collective(const struct job *job) {
  if (job->collective == COLLECTIVE_ALL_GATHER) return job->bytes * job->place.ranks;
  return job->collective == COLLECTIVE_BROADCAST ? job->bytes : 0;
}

SHARED void keep(const struct host *host, struct piece piece, const char *data) {
  if (piece.bytes > 0 && data != host->task.output + piece.output)
    cache_deliver(host->task.output + piece.output, data, piece.bytes,
                  fresh_in_collective(&host->task.job));
}

SHARED const char *arrival(const struct pass *pass, const struct move *move, enum verb verb,
                           uint32_t peer) {
  const struct host *host = pass->host;
  if (pass_uses_scratch(pass)) return host_scratch(host, verb, peer);
  return shuttle_data(pass, move, peer, false);
}

SHARED void send_piece(const struct pass *pass, const struct move *move, uint32_t peer,
                       struct piece piece, const char *data) {
  const struct host *host = pass->host;
  if (pass->stage == STAGE_IN_PLACE) {
    memcpy(host->windows.outputs[peer] + piece.output, data, piece.bytes);
    return;
  }
  struct slot slot = pass_outgoing(pass, move, peer);
  if (host->task.protocol == PROTOCOL_LL) {
    ll_pack(slot, data, piece.bytes);
  } else {
    filler_copy(&pass->channel->links[peer].filler, shuttle_data(pass, move, peer, true), data,
                piece.bytes);
  }
  if (pass->checks_data) slot_seal(slot, &host->shape, checksum_sum(data, piece.bytes));
  slot_sign(slot, signature_for_slot(host->task.signature, pass->channel->call, piece.bytes));
  pass->channel->links[peer].sent_now++;
}

/* Gives one piece to `peers`, which are all of the move's unless it tells them apart. */
SHARED void give_piece(const struct pass *pass, const struct move *move, peer_set peers) {
  const struct host *host = pass->host;
  struct piece piece = move_piece(&pass->job, move, first_peer(peers));
  const char *data = input_of(host, piece);
  EACH_PEER(peer, peers) send_piece(pass, move, peer, piece, data);
  if (move->keeps) keep(host, piece, data);
}

SHARED void give(const struct pass *pass, const struct move *move) {
  if (move->spread == SPREAD_NONE) {
    give_piece(pass, move, move->to);
    return;
  }
  EACH_PEER(peer, move->to) give_piece(pass, move, 1U << peer);
}

/* A vector's store to another core's memory first fetches the line, which a copy need not. So a
 * result is never made in a slot. */
SHARED void reduce(const struct pass *pass, const struct move *move) {
  const struct host *host = pass->host;
  const struct task *task = &host->task;
  struct piece piece = move_piece(&pass->job, move, 0);
  struct reduction reduction;
  reduction.arithmetic = &task->arithmetic;
  reduction.target = move->keeps ? task->output + piece.output : host->result;
  reduction.bytes = piece.bytes;
  reduction.completes = move->completes;
  reduction.count = 1;
  reduction.sources[move->own_turn] = input_of(host, piece);
  reduction.scales[move->own_turn] = task->arithmetic.scale;
  uint32_t turn = 0;
  EACH_PEER(peer, move->from) {
    reduction.count++;
    turn += turn == move->own_turn;
    reduction.sources[turn] = pass->stage == STAGE_IN_PLACE
                                  ? host->windows.inputs[peer] + piece.input
                                  : arrival(pass, move, REDUCE, peer);
    reduction.scales[turn++] = move->from_inputs ? task->arithmetic.scale : task->arithmetic.sign;
  }
  reduce_run(host->reduce, &reduction);
  EACH_PEER(peer, move->to) send_piece(pass, move, peer, piece, reduction.target);
}

SHARED void take(const struct pass *pass, const struct move *move) {
  const struct host *host = pass->host;
  EACH_PEER(source, move->from) {
    struct piece piece = move_piece(&pass->job, move, source);
    const char *data = arrival(pass, move, TAKE, source);
    EACH_PEER(peer, move->to) send_piece(pass, move, peer, piece, data);
    keep(host, piece, data);
  }
}

SHARED void moves_run(const struct pass *pass, const struct round *round) {
  if (move_is_active(&round->moves[GIVE])) give(pass, &round->moves[GIVE]);
  if (move_is_active(&round->moves[REDUCE])) reduce(pass, &round->moves[REDUCE]);
  take(pass, &round->moves[TAKE]);
}
