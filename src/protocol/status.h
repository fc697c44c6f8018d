/* How an executor and the threads around it speak: a page of host memory, which a GPU reaches too.
 * An executor reads it only after it has waited a while, and a healthy call only writes the record.
 */
#pragma once

#include "protocol/checksum.h"
#include "protocol/link.h"
#include "protocol/record.h"
#include "protocol/vigil.h"

enum command {
  COMMAND_RUN,
  COMMAND_LEAVE, /* abandon the call */
  COMMAND_TRAP,  /* a GPU only: end the context, so that no one takes the call for finished */
};

struct mismatch {
  struct flagged_signature ours; /* both with the flag 1 */
  struct flagged_signature theirs;
};

/* Why a transfer with `rank` cannot go on: a mismatch, or else the rank has gone. */
struct transfer_fault {
  uint32_t rank;
  uint32_t is_mismatch;
  struct signature ours;
  struct signature theirs;
};

/* A slot whose data, as received, does not have the checksum that it was sent with. */
struct damage {
  struct checksums checksums;
  uint32_t sender;     /* a rank in a transfer, and in a collective the index of a peer */
  uint32_t collective; /* enum collective */
  uint32_t number;     /* of the message or the call */
  uint32_t bytes;
};

/* For the links of transfers with one rank. */
struct pair_status {
  /* The message that the first channel waits for, or else waits to send. Its number is the flag,
   * and its root is 1 for a send. */
  struct flagged_signature awaited;
  /* Each of these counts messages, then their bytes, with a graph's replays. */
  struct word_pair sends; /* that the executor has begun */
  struct word_pair receives;
  struct word_pair arrived; /* on the first channel, as of its latest long wait */
  struct wait_ages ages;
  uint32_t gone; /* as in the status */
};

/* The slot that the first channel has long waited for, from one peer in a collective. */
struct lacked_slot {
  uint32_t slot; /* of the call's on that link, from 0 */
  uint32_t time; /* keeps changing for as long as that is so */
};

/* Followed by status_pairs. */
struct status {
  /* Written around the executor. */
  uint32_t command;
  uint32_t gone[MAX_PEERS]; /* set once all that the peer ever sent is in the inbox */

  /* Written by the executor. */
  __attribute__((aligned(LINK_ALIGNMENT))) struct record record;
  struct wait_ages ages[MAX_PEERS];
  struct lacked_slot lacks[MAX_PEERS];
  struct wait_ages flushing; /* a host call, or an ending, waits only for what was sent to leave */
  uint32_t finished;         /* the number of the last call that the first channel has finished */
  uint32_t lost;             /* 1 + a peer that has gone without delivering what a call needs */
  uint32_t has_mismatch;
  uint32_t transfers_finished; /* the last launch of transfers that a proxy had to serve */
  uint32_t has_transfer_fault;
  struct transfer_fault transfer_fault; /* the first */
  /* One for each link, since a GPU has no atomics on host memory with which to elect a writer. */
  struct mismatch mismatches[MAX_CHANNELS][MAX_PEERS];
  uint32_t has_damage;
  struct damage damage; /* the first */
};

/* By rank. */
SHARED struct pair_status *status_pairs(struct status *status) {
  return (struct pair_status *)(status + 1);
}

SHARED uint64_t status_bytes(uint32_t ranks) {
  return sizeof(struct status) + round_up(ranks * sizeof(struct pair_status), LINK_ALIGNMENT);
}

/* For one thread only. The fence pairs with the monitor's load of the flag. */
SHARED void status_note_transfer_fault(struct status *status, const struct transfer_fault *fault) {
  status->transfer_fault = *fault;
  word_fence();
  word_store(&status->has_transfer_fault, 1);
}

/* For one thread at a time. The fence pairs with damage_look's acquire. */
SHARED void status_note_damage(struct status *status, const struct damage *damage) {
  if (word_load(&status->has_damage)) return;
  status->damage = *damage;
  word_fence();
  word_store(&status->has_damage, 1);
}

SHARED void status_note_mismatch(struct status *status, uint32_t channel, uint32_t peer,
                                 struct signature ours, struct signature theirs) {
  signature_store(&status->mismatches[channel][peer].ours, ours, 1);
  signature_store(&status->mismatches[channel][peer].theirs, theirs, 1);
  word_store(&status->has_mismatch, 1);
}

/* An empty slot may belong to a meeting of in_place.h, which is no part of the call's schedule. */
SHARED void status_note_lack(struct status *status, uint32_t channel, uint32_t peer, uint32_t slot,
                             uint32_t bytes) {
  if (channel != 0 || bytes == 0) return;
  word_store(&status->lacks[peer].slot, slot);
  word_store(&status->lacks[peer].time, vigil_now());
}

/* For one who keeps waiting for `peer`. A peer may deliver just before it goes, so it is lost only
 * if an earlier look found it gone, and a poll since then has found nothing. */
SHARED void status_note_wait(struct status *status, uint32_t channel, uint32_t peer,
                             struct vigil *vigil) {
  vigil_show(vigil, &status->ages[peer], channel == 0);
  if (bit_test(vigil->gone, peer)) word_store(&status->lost, peer + 1);
  vigil->gone |= word_acquire(&status->gone[peer]) << peer;
}
