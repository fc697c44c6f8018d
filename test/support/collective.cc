#include "support/collective.h"

namespace {

ncclResult_t transfer(const Role &role, const Arguments &a) {
  int distance = role.collective == Collective::shift ? role.root : 1;
  int to = (role.rank + distance) % role.ranks;
  int from = role.origin_of(0).rank.value_or(-1);
  auto send = [&] { return ncclSend(a.send, a.count, a.type, to, a.comm, a.stream); };
  auto receive = [&] { return ncclRecv(a.receive, a.count, a.type, from, a.comm, a.stream); };
  if (!role.writes_output()) return role.reads_input() ? send() : ncclSuccess;
  if (!role.reads_input()) return receive();
  // The end of the group returns any failure within it.
  ncclGroupStart();
  role.rank % 2 == 0 ? send() : receive();
  role.rank % 2 == 0 ? receive() : send();
  return ncclGroupEnd();
}

}  // namespace

const Traits &traits_of(Collective collective) {
  static const Traits traits[] = {
      {"AllReduce", true, false, false, false}, {"Broadcast", false, true, false, false},
      {"Bcast", false, true, false, false},     {"Reduce", true, true, false, false},
      {"AllGather", false, false, false, true}, {"ReduceScatter", true, false, true, false},
      {"AlltoAll", false, false, true, true},   {"Gather", false, true, false, true},
      {"Scatter", false, true, true, false},    {"shift", false, true, false, false},
      {"message", false, true, false, false},
  };
  return traits[static_cast<int>(collective)];
}

std::vector<Collective> scheduled_collectives() {
  return {Collective::all_reduce, Collective::broadcast,  Collective::bcast,
          Collective::reduce,     Collective::all_gather, Collective::reduce_scatter};
}

std::vector<Collective> transfer_collectives() {
  return {Collective::all_to_all, Collective::gather, Collective::scatter, Collective::shift,
          Collective::message};
}

std::vector<Collective> all_collectives() {
  std::vector<Collective> all = scheduled_collectives();
  for (Collective collective : transfer_collectives()) all.push_back(collective);
  return all;
}

bool Role::reads_input() const {
  switch (collective) {
    case Collective::broadcast:
    case Collective::bcast:
    case Collective::scatter:
    case Collective::message: return rank == root;
    default: return true;
  }
}

bool Role::writes_output() const {
  switch (collective) {
    case Collective::reduce:
    case Collective::gather: return rank == root;
    case Collective::message: return rank == (root + 1) % ranks;
    default: return true;
  }
}

bool Role::can_be_in_place() const {
  return collective != Collective::shift || root == 0;
}

Origin Role::origin_of(int output_block) const {
  const Traits &traits = traits_of(collective);
  int block = traits.wide_input ? rank : 0;
  if (traits.reduces) return {std::nullopt, block};
  if (traits.wide_output) return {output_block, block};
  return {collective == Collective::shift ? (rank + ranks - root) % ranks : root, block};
}

ncclResult_t call_library(const Role &role, const Arguments &a) {
  auto either = [&](auto plain, auto configured, auto... middle) {
    if (!a.config) return plain(a.send, a.receive, a.count, a.type, middle..., a.comm, a.stream);
    return configured(a.send, a.receive, a.count, a.type, middle..., a.comm, a.stream, a.config);
  };
  switch (role.collective) {
    case Collective::all_reduce: return either(ncclAllReduce, ncclAllReduceConfig, a.op);
    case Collective::broadcast: return either(ncclBroadcast, ncclBroadcastConfig, role.root);
    case Collective::bcast:
      return ncclBcast(a.receive, a.count, a.type, role.root, a.comm, a.stream);
    case Collective::reduce: return either(ncclReduce, ncclReduceConfig, a.op, role.root);
    case Collective::all_gather: return either(ncclAllGather, ncclAllGatherConfig);
    case Collective::reduce_scatter:
      return either(ncclReduceScatter, ncclReduceScatterConfig, a.op);
    case Collective::all_to_all: return either(ncclAlltoAll, ncclAlltoAllConfig);
    case Collective::gather: return either(ncclGather, ncclGatherConfig, role.root);
    case Collective::scatter: return either(ncclScatter, ncclScatterConfig, role.root);
    default: return transfer(role, a);
  }
}
