// Results of all-reduce for every algorithm, protocol, transport, size and alignment.
#include "support/call.h"
#include "support/layout.h"

namespace {

constexpr size_t kMiB = size_t{1} << 20;

// Around the sizes of a word, a vector, a warp's work and a tile, and then many tiles.
void check_counts(Comm &comm, Data data) {
  for (size_t count : {0, 1, 2, 3, 5, 127, 1023, 1024, 1025, 8191, 8192, 8193, 65537}) {
    Shape shape{count, ncclFloat32, ncclSum, data};
    check_in_sweep(comm, shape);
    check_in_sweep(comm, shape.placed(true));
  }
  for (size_t count : {1, 7, 9, 15, 17, 4097})
    check_in_sweep(comm, {count, ncclUint8, ncclSum, data});
}

void check_large(Comm &comm, Data data) {
  check_in_sweep(comm, {kMiB + 3, ncclFloat32, ncclSum, data});
  check_in_sweep(comm, {kMiB + 1, ncclBfloat16, ncclAvg, data, true});
}

// With 4096-byte chunks, these end before, on and after the edges of rounds.
void check_many_rounds(Comm &comm, Data data) {
  size_t round = size_t{1024} * comm.size();
  for (size_t count : {size_t{1025}, round - 1, round, 2 * round + 1, 21 * round + 5}) {
    check_in_sweep(comm, {count, ncclFloat32, ncclAvg, data, count % 2 == 0});
  }
  check(comm, {40 * round + 3, ncclInt8, ncclMax, data, true});
}

class AllReduce : public LayoutTest {};

TEST_P(AllReduce, MatchesReference) {
  run_each_method([](Rank &rank, const Method &method, Transport transport) {
    use_small_chunks(rank, false);
    check_route(rank, method, transport, [&](Comm &comm) {
      check_counts(comm, method.exact_data());
      check_types_and_ops(comm, 331, method.exact_data());
      check_large(comm, method.exact_data());
    });
    use_small_chunks(rank);
    check_route(rank, method, transport,
                [&](Comm &comm) { check_many_rounds(comm, method.exact_data()); });
  });
}

// Fewer calls, for shapes of ring and tree that the main layouts do not have.
class OtherLayouts : public LayoutTest {};

TEST_P(OtherLayouts, MatchesReference) {
  run_each_method([](Rank &rank, const Method &method, Transport transport) {
    use_small_chunks(rank);
    check_route(rank, method, transport, [&](Comm &comm) {
      size_t ranks = comm.size();
      for (size_t count : {size_t{1}, ranks + 1, 2048 * ranks + 7}) {
        check(comm, {count, ncclInt32, ncclSum, method.exact_data()});
        check_in_sweep(comm, {count, ncclFloat16, ncclAvg, method.exact_data(), true});
      }
    });
  });
}

INSTANTIATE_TEST_SUITE_P(Host, AllReduce,
                         testing::ValuesIn(layouts(Memory::host, {2, 3, 4, 8},
                                                   {Transport::shm, Transport::socket})),
                         layout_name);

INSTANTIATE_TEST_SUITE_P(Gpu, AllReduce,
                         testing::ValuesIn(layouts(Memory::gpu, {2, 3, 4, 8},
                                                   {Transport::p2p, Transport::shm,
                                                    Transport::socket})),
                         layout_name);

INSTANTIATE_TEST_SUITE_P(Host, OtherLayouts,
                         testing::Values(Layout{Memory::host, 3, Transport::socket_on_one_host},
                                         Layout{Memory::host, 4, Transport::two_hosts},
                                         Layout{Memory::host, 5, Transport::shm},
                                         Layout{Memory::host, 6, Transport::socket},
                                         Layout{Memory::host, 7, Transport::two_hosts},
                                         Layout{Memory::host, 16, Transport::shm},
                                         Layout{Memory::host, 17, Transport::shm},
                                         Layout{Memory::host, 20, Transport::two_hosts}),
                         layout_name);

INSTANTIATE_TEST_SUITE_P(Gpu, OtherLayouts,
                         testing::Values(Layout{Memory::gpu, 2, Transport::socket_on_one_host},
                                         Layout{Memory::gpu, 4, Transport::two_hosts}),
                         layout_name);

TEST_ON_BOTH(Sizes, DefaultChoiceIsRightAtEverySize) {
  run_processes(memory, 4, [](Rank &rank) {
    for_each_transport(rank, [&](Transport) {
      Comm comm(rank);
      for (size_t count = 1; count <= 2 * kMiB; count *= 2) {
        check_in_sweep(comm, {count});
        check_in_sweep(comm, Shape{count + 1}.placed(true));
      }
    });
  });
}

TEST(HostSizes, DefaultChoiceServesMoreRanksThanDirectDoes) {
  run_processes(Memory::host, 17, [](Rank &rank) {
    Comm comm(rank);
    for (size_t count : {1, 1000, 300001}) check(comm, {count});
  });
}

// Large enough for whatever a path does only when the output cannot stay in a cache.
TEST_ON_BOTH(Sizes, VeryLarge) {
  run_processes(memory, 2, [](Rank &rank) {
    size_t bytes = (rank.memory() == Memory::gpu ? 130 : 65) * kMiB;
    rank.device({2 * bytes + kMiB});
    Comm comm(rank);
    check(comm, {bytes / 4 + 3});
    check(comm, {bytes / 2 + 1, ncclBfloat16, ncclSum, Data::order_free, true, 0, 1});
  });
}

TEST_ON_BOTH(Sizes, OneRankCopies) {
  run_alone(memory, [](Rank &rank) {
    Comm comm(rank);
    check_counts(comm, Data::wild);
    check_types_and_ops(comm, 331, Data::wild);
    check_large(comm, Data::wild);
    check(comm, {1000, ncclUint8, ncclSum, Data::wild, false, 3, 5});
  });
}

// Ranks are shifted differently, since no rank may assume that its peers share its alignment.
void check_alignments(Comm &comm, ncclDataType_t type, size_t count) {
  size_t shifts = 16 / type_bytes(type);
  for (size_t send = 0; send < shifts; send++) {
    Shape shape{count + send, type};
    shape.send_shift = (send + comm.rank()) % shifts;
    for (size_t receive = 0; receive < shifts; receive++) {
      shape.receive_shift = (receive + size_t{3} * comm.rank()) % shifts;
      check_in_sweep(comm, shape);
    }
    shape.receive_shift = shape.send_shift;
    check_in_sweep(comm, shape.placed(true));
  }
}

TEST_ON_BOTH(Alignment, EveryShiftOfSendAndReceive) {
  run_processes(memory, 3, [](Rank &rank) {
    use_small_chunks(rank);
    for_each_method(rank, [&](const Method &) {
      Comm comm(rank);
      for (ncclDataType_t type : {ncclUint8, ncclFloat16, ncclFloat32, ncclInt64}) {
        check_alignments(comm, type, 13000 / type_bytes(type));
      }
      check_alignments(comm, ncclBfloat16, 1);
    });
  });
}

}  // namespace
