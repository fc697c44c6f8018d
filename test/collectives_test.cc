// Results of every collective, by each route, and ranks that disagree about one.
#include <unistd.h>

#include "support/failure.h"
#include "support/layout.h"

namespace {

constexpr size_t kMiB = size_t{1} << 20;

Shape random_kind(Comm &comm, Collective collective, size_t bytes, Data data) {
  uint64_t random = scramble(comm.next_seed());
  ncclDataType_t type = all_types()[random % ncclNumTypes];
  size_t count = (bytes + type_bytes(type) - 1) / type_bytes(type);
  Shape shape{count, type, all_ops()[random / 256 % ncclNumOps], data};
  return varied(comm, shape.as(collective));
}

void check_every_root(Comm &comm, Collective collective, size_t count, Data data) {
  for (int root = 0; root < (traits_of(collective).has_root ? comm.size() : 1); root++) {
    Shape shape = varied(comm, {count, ncclFloat32, ncclSum, data}).as(collective, root);
    check_in_sweep(comm, shape);
    check_in_sweep(comm, shape.placed(!shape.in_place));
  }
}

// With 4096-byte chunks, the larger sizes end before, on and after the edges of rounds.
void check_collective(Comm &comm, Collective collective, Data data) {
  size_t round = size_t{4096} * comm.size();
  check_every_root(comm, collective, 301, data);
  for (size_t bytes : {size_t{0}, size_t{1}, size_t{17}, size_t{4096}, round - 8, 5 * round + 24}) {
    check_in_sweep(comm, random_kind(comm, collective, bytes, data));
  }
}

class Collectives : public LayoutTest {};

TEST_P(Collectives, MatchReference) {
  run([](Rank &rank, Transport transport) {
    use_small_chunks(rank);
    for_each_method(rank, [&](const Method &method) {
      check_route(rank, method, transport, [&](Comm &comm) {
        for (Collective collective : scheduled_collectives()) {
          if (collective == Collective::all_reduce) continue;  // it has tests of its own
          check_collective(comm, collective, method.exact_data());
        }
      });
    });
    Comm comm(rank);
    for (Collective collective : transfer_collectives()) {
      check_collective(comm, collective, Data::wild);
    }
  });
}

INSTANTIATE_TEST_SUITE_P(Host, Collectives,
                         testing::Values(Layout{Memory::host, 2, Transport::shm},
                                         Layout{Memory::host, 2, Transport::socket},
                                         Layout{Memory::host, 3, Transport::shm},
                                         Layout{Memory::host, 3, Transport::socket_on_one_host},
                                         Layout{Memory::host, 4, Transport::two_hosts},
                                         Layout{Memory::host, 5, Transport::socket},
                                         Layout{Memory::host, 6, Transport::shm},
                                         Layout{Memory::host, 7, Transport::two_hosts},
                                         Layout{Memory::host, 8, Transport::shm},
                                         Layout{Memory::host, 9, Transport::shm}),
                         layout_name);

INSTANTIATE_TEST_SUITE_P(Gpu, Collectives,
                         testing::Values(Layout{Memory::gpu, 2, Transport::p2p},
                                         Layout{Memory::gpu, 3, Transport::shm},
                                         Layout{Memory::gpu, 4, Transport::two_hosts},
                                         Layout{Memory::gpu, 5, Transport::p2p}),
                         layout_name);

TEST_ON_BOTH(EveryCollective, OneRank) {
  run_alone(memory, [](Rank &rank) {
    Comm comm(rank);
    for (Collective collective : all_collectives()) {
      check_collective(comm, collective, Data::wild);
      check_types_and_ops(comm, 331, Data::wild, collective);
      check(comm, random_kind(comm, collective, kMiB + 8, Data::wild));
    }
  });
}

TEST_ON_BOTH(EveryCollective, EveryTypeAndOperator) {
  run_processes(memory, 3, [](Rank &rank) {
    for_each_method(rank, [&](const Method &method) {
      Comm comm(rank);
      for (Collective collective : {Collective::reduce, Collective::reduce_scatter}) {
        check_types_and_ops(comm, 331, method.exact_data(), collective);
      }
    });
    Comm comm(rank);
    for (Collective collective : all_collectives()) {
      check_types_and_ops(comm, 331, Data::order_free, collective);
    }
  });
}

TEST_ON_BOTH(EveryCollective, DefaultChoiceIsRightAtEverySize) {
  run_processes(memory, 4, [](Rank &rank) {
    for_each_transport(rank, [&](Transport) {
      Comm comm(rank);
      for (Collective collective : all_collectives()) {
        for (size_t bytes = 2; bytes <= 2 * kMiB; bytes *= 4) {
          check_in_sweep(comm, random_kind(comm, collective, bytes + bytes / 3, Data::order_free));
        }
      }
    });
  });
}

TEST(HostEveryCollective, MoreRanksThanDirectServes) {
  run_processes(Memory::host, 18, [](Rank &rank) {
    Comm comm(rank);
    for (Collective collective : all_collectives()) {
      for (size_t bytes : {8, 1000, 200000}) {
        check_in_sweep(comm, random_kind(comm, collective, bytes, Data::order_free));
      }
    }
  });
}

// Blocks of an odd length start at every alignment, whatever that of the first.
TEST_ON_BOTH(EveryCollective, EveryShift) {
  run_processes(memory, 3, [](Rank &rank) {
    use_small_chunks(rank);
    for_each_method(rank, [&](const Method &) {
      Comm comm(rank);
      for (Collective collective : all_collectives()) {
        for (size_t shift = 0; shift < 16; shift++) {
          Shape shape = varied(comm, Shape{5000 + shift, ncclUint8}.as(collective));
          shape.send_shift = (shift + rank.number()) % 16;
          shape.receive_shift = (5 * shift + size_t{3} * rank.number()) % 16;
          check_in_sweep(comm, shape);
        }
      }
    });
  });
}

// Touching new memory takes most of the time, so the calls are in place, and in one buffer of 2
// GiB. Where that has a block for each rank, the count is half of it.
TEST_ON_BOTH(EveryCollective, CountAbove2To31) {
  constexpr size_t kCount = (size_t{1} << 31) + 4098;
  if (static_cast<size_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE)) < 3 * kCount) {
    GTEST_SKIP() << "needs 6 GiB of memory";
  }
  run_processes(memory, 2, [](Rank &rank) {
    rank.device({kCount + kMiB});
    Comm comm(rank);
    for (Collective collective :
         {Collective::all_reduce, Collective::broadcast, Collective::message}) {
      check(comm, Shape{kCount, ncclUint8}.placed(true).as(collective, 1));
    }
    for (Collective collective : {Collective::reduce_scatter, Collective::all_gather}) {
      check(comm, Shape{kCount / 2, ncclUint8}.placed(true).as(collective));
    }
  });
}

// Outputs of this size are written past the caches, in whole lines between a head and a tail.
TEST(HostEveryCollective, LongMisalignedOutputs) {
  run_processes(Memory::host, 2, [](Rank &rank) {
    rank.device({40 * kMiB});
    Comm comm(rank);
    Shape shape{16 * kMiB + 77, ncclUint8, ncclSum, Data::order_free, false, 5, 37};
    for (Collective collective : {Collective::broadcast, Collective::message})
      check(comm, shape.as(collective, 1));
    shape.count = 8 * kMiB + 77;
    for (Collective collective : {Collective::all_gather, Collective::all_to_all})
      check(comm, shape.as(collective));
  });
}

void check_scalars(Comm &comm, size_t count, Data data) {
  for (ncclDataType_t type : all_types()) {
    for (Collective collective :
         {Collective::all_reduce, Collective::reduce, Collective::reduce_scatter}) {
      for (ncclScalarResidence_t residence : {ncclScalarDevice, ncclScalarHostImmediate}) {
        Shape shape = varied(comm, Shape{count, type, ncclSum, data}.as(collective));
        shape.scalar = residence;
        check_in_sweep(comm, shape);
      }
    }
  }
}

TEST_ON_BOTH(PreMulSum, EachRankScalesItsOwnInput) {
  run_processes(memory, 3, [](Rank &rank) {
    use_small_chunks(rank);
    for_each_method(rank, [&](const Method &method) {
      Comm comm(rank);
      check_scalars(comm, 331, method.exact_data());
      check_scalars(comm, 13001, Data::order_free);
    });
  });
}

TEST_ON_BOTH(PreMulSum, OneRankStillScales) {
  run_alone(memory, [](Rank &rank) {
    Comm comm(rank);
    for (size_t count : {0, 1, 70001}) check_scalars(comm, count, Data::wild);
  });
}

TEST_ON_BOTH(Disagreement, CollectiveOrRootIsNamed) {
  run_processes(memory, 2, [](Rank &rank) {
    auto differ = [&](Collective usual, Collective odd, int root, const Phrases &phrases) {
      expect_disagreement(rank, Shape{1000}.as(usual), Shape{1000}.as(odd, root), phrases);
    };
    differ(Collective::all_reduce, Collective::broadcast, 0, {"Broadcast"});
    differ(Collective::reduce, Collective::all_reduce, 0, {"AllReduce"});
    differ(Collective::all_gather, Collective::reduce_scatter, 0, {"ReduceScatter"});
    differ(Collective::broadcast, Collective::reduce, 0, {"Reduce"});
    // Roots only send, or only receive, and must learn of it all the same.
    for_each_method(rank, [&](const Method &) {
      differ(Collective::broadcast, Collective::broadcast, 1, {"root=0", "root=1"});
      differ(Collective::reduce, Collective::reduce, 1, {"root=0", "root=1"});
    });
  });
}

// A rank whose own neighbours agree with it may finish its call, but is told the cause too.
void expect_all_told_of_odd_root(Rank &rank, Collective collective) {
  Comm comm(rank);
  Shape shape = Shape{1000}.as(collective, rank.is_last() ? 1 : 0);
  rank.barrier();
  if (rank.is_last()) {
    expect_failure(rank, comm, shape, ncclInvalidUsage, {"root=0", "root=1"});
  } else {
    Call(comm, shape).issue();
    EXPECT_TRUE(eventually([&] { return comm.async_error() == ncclInvalidUsage; }));
    expect_reported(rank, {"root=0", "root=1"});
  }
  rank.barrier();
  abort_and_drain(comm);
}

TEST_ON_BOTH(Disagreement, OneOddRootAmongSeveralRanks) {
  run_processes(memory, 4, [](Rank &rank) {
    for_each_method(rank, [&](const Method &method) {
      if (method.protocol != "LL") return;
      expect_all_told_of_odd_root(rank, Collective::broadcast);
      expect_all_told_of_odd_root(rank, Collective::reduce);
    });
  });
}

}  // namespace
