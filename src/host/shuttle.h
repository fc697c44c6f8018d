/* Where a Simple slot's data lies.
 *
 * A core that writes a slot must first take its cache lines back from the core that last read them.
 * But where two host ranks send each other as many slots, each can write into what it has just
 * read, and then the lines cross only with data in them:
 *
 *   exchange      0 1 2 3    4 5 6 7    8 ...
 *   A writes to   B's inbox  A's inbox  B's inbox
 *   B writes to   A's inbox  B's inbox  A's inbox
 *
 * These shuttles are the data of a spare channel's slots. Signatures and credits stay where they
 * are. No credit guards a shuttle: a direct schedule has read a peer's slot s before it sends its
 * own s + LINK_SLOTS, and a call has read all its slots before the next begins. */
#pragma once

#include "host/cache.h"
#include "host/channel.h"

/* Both ends get the same answer. Short data is best fetched with its signature, from one place. */
SHARED peer_set shuttle_peers(const struct host *host) {
  const struct job *job = &host->task.job;
  bool is_exchange = bit_test(DIRECT_ALGORITHMS, job->algorithm) && !job_has_root(job);
  return is_exchange && host->task.protocol == PROTOCOL_SIMPLE && job->channels == 1 &&
                 job->piece_bytes > CACHE_EXPECTS_UP_TO
             ? host->can_shuttle
             : 0;
}

SHARED char *shuttle_at(const struct host *host, const struct link *link, uint32_t slot,
                        bool sends) {
  uint32_t exchange = link->exchanged + slot;
  bool is_home = exchange / LINK_SLOTS % 2 == sends;
  char *box = is_home ? link->ends.inbox : link->ends.outbox;
  return slot_data(link_slot(box + host->spare_at, &host->shape, exchange), &host->shape,
                   PROTOCOL_SIMPLE);
}

SHARED char *shuttle_data(const struct pass *pass, const struct move *move, uint32_t peer,
                          bool sends) {
  if (bit_test(pass->channel->shuttles, peer)) {
    return shuttle_at(pass->host, &pass->channel->links[peer],
                      sends ? move->to_slot : move->from_slot, sends);
  }
  struct slot slot = sends ? pass_outgoing(pass, move, peer) : pass_incoming(pass, move, peer);
  return slot_data(slot, &pass->host->shape, PROTOCOL_SIMPLE);
}
