/* The schedule of Send and Recv, for both executors.
 *
 * A message is cut into pieces, which are dealt to its first few channels in turn, a slot each:
 *
 *     message    | 0 | 1 | 2 | 3 | 4 |      channel 0:  0 3      The cut follows from the size
 *                                           channel 1:  1 4      alone, so both ends make the same.
 *                                           channel 2:  2        An empty message has one piece.
 *
 * A lane is one channel with one peer, both ways. It takes its messages in order, and it never
 * waits: an executor polls all lanes, so all of a group's transfers progress together. */
#pragma once

#include "collectives/plan.h"
#include "protocol/status.h"

/* One side of a message. */
struct __attribute__((aligned(16))) parcel {
  char *buffer;
  uint64_t bytes;
  uint32_t piece_bytes;
  /* A receive into the buffer of a send of the same size: 1 + that parcel's index. */
  uint32_t overwrites;
  uint8_t channels;
  uint8_t protocol;
  uint8_t collective; /* these two only word a mismatch */
  uint8_t type;
};

/* A group's dealings with one peer. With this rank itself there are no links, and each send is
 * copied to the receive that stands as many places further on as there are sends. */
struct __attribute__((aligned(16))) route {
  struct link_ends ends;
  uint32_t rank;
  uint32_t fabric;     /* which shape the links have */
  uint32_t first_lane; /* of those that the group uses, counted over all routes */
  uint32_t first_kept; /* of those that the executor keeps from group to group */
  uint32_t sends;      /* indices of parcels: sends up to `receives`, and receives up to `end` */
  uint32_t receives;
  uint32_t end;
};

/* A group's transfers on one communicator. */
struct manifest {
  struct route *routes;
  struct parcel *parcels;
  uint32_t route_count;
  uint32_t parcel_count;
  uint32_t lanes;
  struct signature summary; /* for record.transfers, without a call number */
};

struct cursor {
  uint64_t at;    /* of the next piece in the parcel */
  uint64_t bytes; /* of all messages up to `end`; only channel 0 counts them */
  uint32_t parcel;
  uint32_t end;
  uint32_t step;
  uint32_t messages; /* that are complete; only channel 0 takes part in all */
};

/* Zeroed at first, and kept in the executor's memory for the communicator's life. */
struct __attribute__((aligned(16))) lane {
  struct cursor out;
  struct cursor in;
  uint32_t credit;       /* as last seen */
  uint32_t is_abandoned; /* a message was left half done, so no later one may use the links */
  uint32_t saw_mismatch; /* this many times */
  struct vigil vigil;    /* since the lane last moved */
};

/* What stays the same while a lane works through a group. */
struct track {
  const struct route *route;
  const struct parcel *parcels;
  struct link_shape shape;
  struct link_ends link;
  uint32_t channel;
};

/* A piece that is ready to be moved. With LL its words may still be on their way. */
struct haul {
  char *buffer;
  char *slot_data; /* or the send's buffer, for a copy within the rank */
  uint32_t bytes;
  uint32_t flag;
  enum protocol protocol;
};

/* The first channel has the right message number, so the others leave a mismatch to it unless it
 * stays silent for this many looks: a few seconds. */
enum { LANE_LOOKS_FOR_FIRST_CHANNEL = 2048 };

SHARED struct track track_of(const struct route *route, const struct parcel *parcels,
                             const struct link_shape *shapes, uint32_t channel) {
  const struct link_shape *shape = &shapes[route->fabric];
  struct track track = {route, parcels, *shape, route->ends, channel};
  if (route->ends.inbox) track.link = link_on_channel(route->ends, shape, channel);
  return track;
}

SHARED bool track_is_local(const struct track *track) {
  return !track->link.inbox;
}

SHARED bool cursor_is_done(const struct cursor *cursor) {
  return cursor->parcel == cursor->end;
}

/* Goes to the first parcel from `parcel` on that has a piece for this channel. */
SHARED void cursor_seek(struct cursor *cursor, const struct track *track, uint32_t parcel) {
  while (parcel < cursor->end && track->parcels[parcel].channels <= track->channel) parcel++;
  cursor->parcel = parcel;
  if (parcel < cursor->end)
    cursor->at = (uint64_t)track->channel * track->parcels[parcel].piece_bytes;
}

SHARED void cursor_advance(struct cursor *cursor, const struct track *track) {
  const struct parcel *parcel = &track->parcels[cursor->parcel];
  cursor->step++;
  cursor->at += (uint64_t)parcel->channels * parcel->piece_bytes;
  if (cursor->at < parcel->bytes) return;
  cursor->messages++;
  cursor_seek(cursor, track, cursor->parcel + 1);
}

/* Of the messages that are not complete. */
SHARED uint64_t cursor_bytes_ahead(const struct cursor *cursor, const struct track *track) {
  uint64_t bytes = 0;
#ifdef __CUDACC__
#pragma unroll 1
#endif
  for (uint32_t parcel = cursor->parcel; parcel < cursor->end; parcel++)
    bytes += track->parcels[parcel].bytes;
  return bytes;
}

/* Nothing waits for the store, and at a launch's start it has the whole launch in which to land. */
SHARED void cursor_show_begun(struct cursor *cursor, const struct track *track,
                              struct word_pair *shown) {
  if (cursor_is_done(cursor)) return;
  cursor->bytes += cursor_bytes_ahead(cursor, track);
  struct word_pair begun = {cursor->messages + (cursor->end - cursor->parcel), cursor->bytes};
  word_pair_store(shown, begun);
}

/* An empty message's buffer may be NULL. */
SHARED char *cursor_piece(const struct cursor *cursor, const struct parcel *parcel) {
  return cursor->at ? parcel->buffer + cursor->at : parcel->buffer;
}

SHARED uint32_t cursor_bytes(const struct cursor *cursor, const struct parcel *parcel) {
  return (uint32_t)smaller(parcel->bytes - cursor->at, parcel->piece_bytes);
}

SHARED struct signature cursor_signature(const struct cursor *cursor, const struct track *track) {
  const struct parcel *parcel = &track->parcels[cursor->parcel];
  struct call call = {parcel->bytes, (enum collective)parcel->collective,
                      (ncclDataType_t)parcel->type, ncclSum, 0};
  return signature_for_slot(signature_of(&call, (enum protocol)parcel->protocol),
                            cursor->messages + 1, cursor_bytes(cursor, parcel));
}

SHARED struct haul cursor_haul(const struct cursor *cursor, const struct track *track, char *box) {
  const struct parcel *parcel = &track->parcels[cursor->parcel];
  enum protocol protocol = (enum protocol)parcel->protocol;
  struct slot slot = link_slot(box, &track->shape, cursor->step);
  struct haul haul = {cursor_piece(cursor, parcel), slot_data(slot, &track->shape, protocol),
                      cursor_bytes(cursor, parcel), slot.flag, protocol};
  return haul;
}

/* Transfers are compared by bytes, whichever calls and types they come from. */
SHARED bool transfer_matches(struct signature ours, struct signature theirs) {
  return ours.call == theirs.call && signature_call(ours).count == signature_call(theirs).count &&
         signature_protocol(ours) == signature_protocol(theirs) &&
         signature_bytes(ours) == signature_bytes(theirs);
}

SHARED void lane_wake(struct lane *lane) {
  lane->vigil.since = lane->vigil.gone = 0;
}

SHARED bool lane_is_done(const struct lane *lane) {
  return cursor_is_done(&lane->out) && cursor_is_done(&lane->in);
}

/* An abandoned lane has nothing to do: its communicator has been aborted or revoked. */
SHARED void lane_begin(struct lane *lane, const struct track *track, struct status *status) {
  const struct route *route = track->route;
  lane->is_abandoned |= !lane_is_done(lane);
  lane_wake(lane);
  lane->out.end = lane->is_abandoned || track_is_local(track) ? route->sends : route->receives;
  lane->in.end = lane->is_abandoned ? route->receives : route->end;
  cursor_seek(&lane->out, track, route->sends);
  cursor_seek(&lane->in, track, route->receives);
  if (track->channel != 0 || track_is_local(track)) return;
  cursor_show_begun(&lane->out, track, &status_pairs(status)[route->rank].sends);
  cursor_show_begun(&lane->in, track, &status_pairs(status)[route->rank].receives);
}

/* Says whether there is a piece to send and room for it. LL is signed at once, so that the peer
 * starts to look for the words while they are written. On a host the acquire pairs with the
 * store in the peer's lane_give_credit; a GPU's loads are over before that store. */
SHARED bool lane_can_send(struct lane *lane, const struct track *track, struct haul *haul) {
  const struct cursor *out = &lane->out;
  if (cursor_is_done(out)) return false;
  if (!link_has_room(out->step, lane->credit))
    lane->credit = word_acquire(link_credit(track->link.inbox));
  if (!link_has_room(out->step, lane->credit)) return false;
  link_claim(out->step);
  *haul = cursor_haul(out, track, track->link.outbox);
  if (haul->protocol == PROTOCOL_LL)
    slot_sign(link_slot(track->link.outbox, &track->shape, out->step),
              cursor_signature(out, track));
  return true;
}

/* After the haul, and with Simple after a word_fence. */
SHARED void lane_sent(struct lane *lane, const struct track *track) {
  struct cursor *out = &lane->out;
  if (track->parcels[out->parcel].protocol == PROTOCOL_SIMPLE)
    slot_sign(link_slot(track->link.outbox, &track->shape, out->step),
              cursor_signature(out, track));
  cursor_advance(out, track);
  lane_wake(lane);
}

SHARED bool lane_has_signature(const struct lane *lane, const struct track *track,
                               struct signature *theirs) {
  return slot_signed(link_slot(track->link.inbox, &track->shape, lane->in.step),
                     (enum protocol)track->parcels[lane->in.parcel].protocol, theirs);
}

/* In place, a piece has to leave before the peer's takes its place. */
SHARED bool lane_would_overwrite(const struct lane *lane, const struct parcel *parcel) {
  uint32_t sending = lane->out.parcel + 1;
  return sending < parcel->overwrites ||
         (sending == parcel->overwrites && lane->out.at <= lane->in.at);
}

/* Says whether the next piece has come. One with another signature never counts as come. */
SHARED bool lane_can_receive(const struct lane *lane, const struct track *track,
                             struct haul *haul) {
  const struct cursor *in = &lane->in;
  if (cursor_is_done(in)) return false;
  const struct parcel *parcel = &track->parcels[in->parcel];
  if (track_is_local(track)) {
    const struct parcel *send = parcel - (track->route->receives - track->route->sends);
    struct haul copy = {cursor_piece(in, parcel), cursor_piece(in, send), cursor_bytes(in, parcel),
                        0, PROTOCOL_SIMPLE};
    *haul = copy;
    return true;
  }
  struct signature theirs;
  if (lane_would_overwrite(lane, parcel) || !lane_has_signature(lane, track, &theirs)) return false;
  *haul = cursor_haul(in, track, track->link.inbox);
  return transfer_matches(cursor_signature(in, track), theirs);
}

/* Once the haul's loads are over. */
SHARED void lane_give_credit(const struct lane *lane, const struct track *track) {
  if (track_is_local(track)) return;
  link_retire(track->link.inbox, &track->shape, lane->in.step);
  word_store(link_credit(track->link.outbox), lane->in.step + 1);
}

SHARED void lane_take(struct lane *lane, const struct track *track) {
  cursor_advance(&lane->in, track);
  lane_wake(lane);
}

SHARED void lane_received(struct lane *lane, const struct track *track) {
  lane_give_credit(lane, track);
  lane_take(lane, track);
}

/* For a lane that has long been unable to move. `is_whole` says that all lanes are being polled. */
SHARED void lane_note_wait(struct lane *lane, const struct track *track, struct status *status,
                           bool is_whole) {
  if (lane_is_done(lane) || track_is_local(track)) return;
  struct pair_status *pair = &status_pairs(status)[track->route->rank];
  if (track->channel == 0) {
    bool sends = cursor_is_done(&lane->in);
    struct signature awaited = cursor_signature(sends ? &lane->out : &lane->in, track);
    awaited.what |= (uint32_t)sends << SIGNATURE_ROOT_SHIFT;
    struct word_pair arrived = {lane->in.messages,
                                lane->in.bytes - cursor_bytes_ahead(&lane->in, track)};
    word_pair_store(&pair->arrived, arrived);
    signature_store(&pair->awaited, awaited, awaited.call);
  }
  vigil_show(&lane->vigil, &pair->ages, is_whole && track->channel == 0);
}

/* For a lane that has long been unable to move. Says whether it is stuck for good, and then why.
 * A peer may deliver just before it goes, so it is lost only if an earlier look found it gone. */
SHARED bool lane_find_fault(struct lane *lane, const struct track *track, struct status *status,
                            struct transfer_fault *fault) {
  if (lane_is_done(lane) || track_is_local(track)) return false;
  fault->rank = track->route->rank;
  fault->is_mismatch = 0;
  if (!cursor_is_done(&lane->in) && lane_has_signature(lane, track, &fault->theirs)) {
    fault->ours = cursor_signature(&lane->in, track);
    fault->is_mismatch = !transfer_matches(fault->ours, fault->theirs);
  }
  if (fault->is_mismatch)
    return track->channel == 0 || ++lane->saw_mismatch > LANE_LOOKS_FOR_FIRST_CHANNEL;
  bool is_lost = lane->vigil.gone;
  lane->vigil.gone = word_acquire(&status_pairs(status)[fault->rank].gone);
  return is_lost;
}
