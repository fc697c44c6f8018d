// The bits of results: special values, rounding, and sameness across ranks, runs and executors.
#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

#include "support/call.h"
#include "support/route.h"

namespace {

void check_every_pattern(Comm &comm) {
  for (ncclDataType_t type : all_types()) {
    if (type_bytes(type) > 2) continue;
    for (ncclRedOp_t op : all_ops()) check_in_sweep(comm, {65536, type, op, Data::every_pattern});
  }
}

TEST_ON_BOTH(Arithmetic, EverySmallPatternAndPair) {
  run_processes(memory, 2, [](Rank &rank) {
    rank.configure("NCCL_ALGO", "OneShot");
    Comm comm(rank);
    check_every_pattern(comm);
  });
}

// Three ranks make the divisor of an average inexact.
TEST_ON_BOTH(Arithmetic, DirectAlgorithmsFoldInRankOrder) {
  run_processes(memory, 3, [](Rank &rank) {
    for_each_method(rank, [&](const Method &method) {
      if (!method.is_direct()) return;
      Comm comm(rank);
      check_types_and_ops(comm, 4093, Data::wild);
    });
  });
}

// Returns a digest of all the outputs.
uint64_t check_rounded_results(Rank &rank) {
  Comm comm(rank);
  uint64_t digest = 0;
  for (ncclDataType_t type : all_types()) {
    if (!type_is_float(type)) continue;
    for (ncclRedOp_t op : {ncclSum, ncclProd, ncclAvg}) {
      Call call(comm, {9001 / type_bytes(type), type, op, Data::moderate});
      EXPECT_OK(call.issue());
      call.expect_near();
      EXPECT_TRUE(rank.all_hold(call.digest())) << type_label(type) << " " << op_label(op);
      digest = scramble(digest ^ call.digest());
    }
  }
  return digest;
}

TEST_ON_BOTH(Arithmetic, RingAndTreeAreCloseAndTheSameOnAllRanksRunAfterRun) {
  run_processes(memory, 4, [](Rank &rank) {
    use_small_chunks(rank);
    for_each_method(rank, [&](const Method &method) {
      if (method.is_direct()) return;
      uint64_t first = check_rounded_results(rank);
      EXPECT_EQ(check_rounded_results(rank), first);
    });
  });
}

TEST(HostArithmetic, EveryVectorPathGivesTheSameBits) {
  for (const char *path : {"portable", "avx2", "avx512"}) {
    SCOPED_TRACE(path);
    auto start = [&](Rank &rank) {
      rank.configure("LOCKSTEP_SIMD", path);
      rank.configure("NCCL_ALGO", "TwoShot");
    };
    run_processes(Memory::host, 2, [&](Rank &rank) {
      start(rank);
      Comm comm(rank);
      check_every_pattern(comm);
    });
    run_processes(Memory::host, 3, [&](Rank &rank) {
      start(rank);
      Comm comm(rank);
      for (size_t count : {13, 4093}) check_types_and_ops(comm, count, Data::wild);
    });
  }
}

#if defined(__x86_64__)
TEST(HostArithmetic, CallersFlushToZeroChangesNothing) {
  run_processes(Memory::host, 3, [](Rank &rank) {
    constexpr unsigned kFlushAndDenormalsAreZero = 0x8040;
    rank.configure("NCCL_ALGO", "OneShot");
    Comm comm(rank);
    for (ncclDataType_t type : all_types()) {
      for (ncclRedOp_t op : all_ops()) {
        Call call(comm, {1001, type, op, Data::wild});
        unsigned mode = _mm_getcsr();
        _mm_setcsr(mode | kFlushAndDenormalsAreZero);
        EXPECT_OK(call.issue());
        EXPECT_EQ(_mm_getcsr() & kFlushAndDenormalsAreZero, kFlushAndDenormalsAreZero);
        _mm_setcsr(mode);
        call.expect_exact();
      }
    }
  });
}
#endif

// Ring and Tree have no reference on wild data, so ranks are compared with each other.
void check_ranks_agree(Rank &rank, Comm &comm) {
  for (ncclDataType_t type : all_types()) {
    for (ncclRedOp_t op : all_ops()) {
      Call call(comm, {1021, type, op, Data::wild});
      EXPECT_OK(call.issue());
      call.fetch();
      EXPECT_TRUE(rank.all_hold(call.digest())) << type_label(type) << " " << op_label(op);
    }
  }
}

TEST(GpuArithmetic, HostAndGpuRanksGetTheSameBits) {
  SKIP_WITHOUT_GPU();
  run_mixed_ranks([](Rank &rank, Transport transport) {
    for_each_method(rank, [&](const Method &method) {
      Comm comm(rank);
      check_types_and_ops(comm, 1021, method.exact_data());
      check(comm, {300001, ncclBfloat16, ncclAvg, method.exact_data()});
      if (!method.is_direct()) check_ranks_agree(rank, comm);
      std::string log = rank.take_log();
      expect_method(log, method);
      expect_transport(log, transport, rank.memory());
    });
  });
}

}  // namespace
