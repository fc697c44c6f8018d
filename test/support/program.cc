#include "support/program.h"

#include <sched.h>

Program::Program(Comms &comms, uint64_t seed, bool is_graph, std::function<void()> dawdle)
    : comms_(comms),
      random_(seed),
      streams_(is_graph ? 1 : comms[0].device().streams()),
      dawdle_(std::move(dawdle)) {
  while (calls_.size() < 40) {
    size_t length = random_.below(2) == 0 ? 1 : 2 + random_.below(9);
    for (size_t i = 0; i < length; i++) {
      add_call(length > 1);
      steps_.push_back({static_cast<int>(random_.below(streams_)), length > 1 && i == 0,
                        length > 1 && i == length - 1});
    }
  }
  if (is_graph) start_ = comms[0].device().capture(start_);
}

void Program::add_call(bool grouped) {
  Comm &comm = comms_[random_.below(comms_.size())];
  std::vector<Collective> collectives = all_collectives();
  Shape shape{random_.below(size_t{1} << random_.below(16))};
  if (random_.below(2) == 0) shape.count -= shape.count % 16;
  shape.type = all_types()[random_.below(ncclNumTypes)];
  shape.op = all_ops()[random_.below(ncclNumOps)];
  shape.collective = collectives[random_.below(collectives.size())];
  // Ranks with no part in it would take a group's communicators in another order than the rest.
  if (grouped && shape.collective == Collective::message) shape.collective = Collective::shift;
  if (traits_of(shape.collective).reduces && shape.op == ncclSum && random_.below(2) == 0) {
    shape.scalar = random_.below(2) == 0 ? ncclScalarDevice : ncclScalarHostImmediate;
  }
  calls_.emplace_back(comm, varied(comm, shape));
}

void Program::refill(uint64_t seed) {
  for (Call &call : calls_) call.fill(++seed);
}

void Program::issue() const {
  for (size_t i = 0; i < calls_.size(); i++) {
    dawdle_();
    if (steps_[i].opens_group) {
      EXPECT_OK(ncclGroupStart());
    }
    EXPECT_OK(calls_[i].issue(steps_[i].stream)) << "\n" << calls_[i].describe();
    if (steps_[i].closes_group) {
      EXPECT_OK(ncclGroupEnd());
    }
  }
}

// One communicator's failure holds a stream that the others use too.
void Program::run() const {
  start_();
  for (int stream = 0; stream < streams_; stream++) {
    while (comms_[0].device().state(stream) == StreamState::busy) {
      for (const Comm &comm : comms_) EXPECT_OK(comm.async_error());
      sched_yield();
    }
  }
}

void Program::expect_exact() {
  for (size_t i = 0; i < calls_.size(); i++) {
    SCOPED_TRACE("call " + std::to_string(i));
    calls_[i].expect_exact();
  }
}

DeviceOptions roomy_device(bool from_library) {
  DeviceOptions options;
  options.streams = 3;
  options.from_library = from_library;
  return options;
}

Comms three_communicators(Rank &rank) {
  // All their thread blocks must fit one GPU at once.
  rank.configure("NCCL_MAX_NCHANNELS", "2");
  Comms comms;
  comms.emplace_back(rank);
  int size = rank.size(), me = rank.number();
  comms.emplace_back(rank.device(), rank.fresh_id(), size, size - 1 - me);
  ncclComm_t half = nullptr;
  EXPECT_OK(ncclCommSplit(comms[0].handle(), me % 2, me, &half, nullptr));
  comms.emplace_back(rank.device(), half, (size + 1 - me % 2) / 2, me / 2);
  return comms;
}

void check_programs(Comms &comms, uint64_t first_seed, int count,
                    const std::function<void()> &dawdle) {
  for (uint64_t seed = first_seed; seed < first_seed + count; seed++) {
    SCOPED_TRACE("program " + std::to_string(seed));
    bool is_graph = seed % 3 == 0;
    Program program(comms, seed, is_graph, dawdle);
    program.run();
    program.expect_exact();
    if (!is_graph) continue;
    program.refill(seed << 10);
    program.run();
    program.expect_exact();
  }
}
