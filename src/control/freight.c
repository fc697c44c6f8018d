#include "control/freight.h"

#include "collectives/algorithms.h"
#include "collectives/choice.h"
#include "protocol/scalar.h"

/* A few milliseconds' worth. */
enum { MOST_ROUNDS = 1 << 16 };

static void add_move(struct freight *freight, const struct job *job, const struct move *move) {
  for (uint32_t peer = 0; (move->to | move->from) >> peer; peer++) {
    uint32_t bytes = move_piece(job, move, peer).bytes;
    if (bit_test(move->to, peer)) freight->sent[peer] += bytes;
    if (bit_test(move->from, peer)) freight->received[peer] += bytes;
  }
}

bool freight_add(struct freight *freight, const struct monitor_setup *setup,
                 struct signature signature) {
  struct call call = signature_call(signature);
  /* A replay's entry may be read while it changes. */
  if (call.collective >= COLLECTIVE_COUNT || call.type >= ncclNumTypes || call.count == 0 ||
      call.root >= setup->ranks)
    return false;
  uint64_t bytes = call.count * type_bytes(call.type);
  struct job job = choice_make(setup->plan, setup->place, call.collective, bytes).job;
  if (job_has_root(&job)) place_toward(&job, call.root, setup->peers);
  for (uint32_t channel = 0; channel < job.channels; channel++) {
    uint32_t rounds = algorithm_rounds(&job, channel);
    freight->rounds += rounds;
    for (uint32_t index = 0; index < rounds && freight->rounds <= MOST_ROUNDS; index++) {
      struct round round = algorithm_round(&job, channel, index);
      for (int verb = 0; verb < VERB_COUNT; verb++) add_move(freight, &job, &round.moves[verb]);
    }
  }
  return freight->rounds <= MOST_ROUNDS;
}
