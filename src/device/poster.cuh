// A poster is the thread that tells one peer what a round has done: it gives credit for the slots
// that were read, and with Simple publishes those that were written.
#pragma once

#include "device/wait.cuh"

// What the links with one peer carry in a round. The masks have a bit for each verb.
struct alignas(16) Duty {
  uint32_t to_steps[VERB_COUNT];
  uint32_t sends;
  uint32_t bytes[VERB_COUNT];
  uint32_t receives;
  uint32_t received;  // the step at which the round began
  uint32_t call;
};

template <class Visit>
__device__ __forceinline__ void duty_each(uint32_t verbs, Visit visit) {
#pragma unroll
  for (int verb = 0; verb < VERB_COUNT; verb++) {
    if (bit_test(verbs, verb)) visit(verb);
  }
}

static __device__ __forceinline__ Duty duty_sending(Duty duty, uint32_t verbs) {
  duty.sends &= verbs;
  return duty;
}

// Unlike bit_count, this folds away with the schedule.
static __device__ __forceinline__ uint32_t duty_count(uint32_t verbs) {
  uint32_t count = 0;
  duty_each(verbs, [&](int) { count++; });
  return count;
}

static __device__ __noinline__ void poster_retire(char *inbox, const link_shape &shape,
                                                  uint32_t step) {
  link_retire(inbox, &shape, step);
}

class Poster {
 public:
  __device__ __forceinline__ Poster(const arguments &arguments, const task &task, link_ends link)
      : shape_(arguments.wiring.shape), task_(task), link_(link) {}

  // For Simple, after the barrier that closes the round. Credit needs no fence, since the movers
  // have used all that they loaded. The fence releases their stores to the acquire in the peer's
  // slot_signed.
  __device__ __forceinline__ void post(const Duty duty) const {
    give_credit(duty);
    if (duty.sends == 0) return;
    word_fence();
    sign(duty);
  }

  __device__ __forceinline__ void sign(const Duty &duty) const {
    duty_each(duty.sends, [&](int verb) {
      slot_sign(link_slot(link_.outbox, &shape_, duty.to_steps[verb]),
                signature_for_slot(task_.signature, duty.call, duty.bytes[verb]));
    });
  }

  __device__ __forceinline__ void give_credit(const Duty &duty) const {
    uint32_t step = duty.received;
    duty_each(duty.receives & ~(1U << GIVE), [&](int) {
      if (link_scrubs(step)) poster_retire(link_.inbox, shape_, step);
      step++;
    });
    if (duty.receives) word_store(link_credit(link_.outbox), step);
  }

 private:
  const link_shape &shape_;
  const task &task_;
  const link_ends link_;
};
