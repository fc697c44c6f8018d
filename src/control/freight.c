#include "control/freight.h"

#include "collectives/algorithms.h"
#include "collectives/choice.h"
#include "protocol/scalar.h"

/* A few milliseconds' worth. */
enum { MOST_ROUNDS = 1 << 16 };

static void add_move(struct freight *freight, const struct job *job, const struct move *move,
                     uint32_t slots) {
  for (uint32_t peer = 0; (move->to | move->from) >> peer; peer++) {
    uint32_t bytes = move_piece(job, move, peer).bytes;
    if (bit_test(move->to, peer) && move_to_slot(move, peer) < slots) freight->sent[peer] += bytes;
    if (bit_test(move->from, peer) && move_from_slot(move, peer) < slots)
      freight->received[peer] += bytes;
  }
}

static bool add_channel(struct freight *freight, const struct job *job, uint32_t channel,
                        uint32_t slots) {
  uint32_t rounds = algorithm_rounds(job, channel);
  freight->rounds += rounds;
  for (uint32_t index = 0; index < rounds && freight->rounds <= MOST_ROUNDS; index++) {
    struct round round = algorithm_round(job, channel, index);
    for (int verb = 0; verb < VERB_COUNT; verb++) add_move(freight, job, &round.moves[verb], slots);
  }
  return freight->rounds <= MOST_ROUNDS;
}

/* A replay's entry may be read while it changes, and a peer's signature may hold anything. */
static bool find_job(const struct monitor_setup *setup, struct signature signature,
                     struct job *job) {
  struct call call = signature_call(signature);
  if (call.collective >= COLLECTIVE_COUNT || call.type >= ncclNumTypes || call.count == 0 ||
      call.root >= setup->ranks)
    return false;
  uint64_t bytes = call.count * type_bytes(call.type);
  *job = choice_make(setup->plan, setup->place, call.collective, bytes).job;
  if (job_has_root(job)) place_toward(job, call.root, setup->peers);
  return true;
}

bool freight_add(struct freight *freight, const struct monitor_setup *setup,
                 struct signature signature) {
  struct job job;
  if (!find_job(setup, signature, &job)) return false;
  for (uint32_t channel = 0; channel < job.channels; channel++) {
    if (!add_channel(freight, &job, channel, FREIGHT_ALL_SLOTS)) return false;
  }
  return true;
}

uint32_t freight_add_first_channel(struct freight *freight, const struct monitor_setup *setup,
                                   struct signature signature, uint32_t slots) {
  struct job job;
  return find_job(setup, signature, &job) && add_channel(freight, &job, 0, slots) ? job.channels
                                                                                  : 0;
}
