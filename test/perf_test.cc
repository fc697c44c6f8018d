// The benchmarks as their users run them. No test looks at a time.
#include <unistd.h>

#include "support/job.h"

namespace {

constexpr size_t kColumns = 13;
constexpr size_t kColumnsWithVs = 19;

// Seven sizes, from 8 to 32768 bytes.
Outcome run_sweep(const std::string &flags, const std::string &collective = "all_reduce") {
  std::vector<std::string> command = words_of("-b 8 -e 64K -f 4 -n 3 " + flags);
  command.insert(command.begin(), build_path("bin/" + collective + "_perf"));
  return run_program(command);
}

void expect_table(const Outcome &outcome, size_t columns) {
  SCOPED_TRACE(outcome.output);
  EXPECT_EQ(outcome.status, 0);
  size_t size = 8;
  for (const std::string &line : lines_of(outcome.output)) {
    if (line.empty() || line[0] == '#') continue;
    std::vector<std::string> row = words_of(line);
    ASSERT_EQ(row.size(), columns) << line;
    EXPECT_EQ(row[0], std::to_string(size));
    EXPECT_EQ(row[1], std::to_string(size / 4));
    EXPECT_EQ(row[3], "sum");
    EXPECT_EQ(row[8], "0") << "wrong elements out of place";
    EXPECT_EQ(row[12], "0") << "wrong elements in place";
    size *= 4;
  }
  EXPECT_EQ(size, 4U * 32768) << "the table is incomplete";
  EXPECT_TRUE(matches(outcome.output, "^# Out of bounds values : 0 OK"));
  EXPECT_TRUE(matches(outcome.output, "^# Avg bus bandwidth"));
}

TEST_ON_BOTH(Perf, StartsItsOwnRanks) {
  run_alone(memory, [](Rank &rank) {
    Outcome outcome = run_sweep("--ranks 2");
    expect_table(outcome, kColumns);
    EXPECT_TRUE(matches(outcome.output, rank.memory() == Memory::gpu ? "Rank +1 .* device +[0-9]"
                                                                     : "Rank +1 .* device -1"));
  });
}

struct Convention {
  std::string collective;
  size_t blocks;  // of the larger buffer, on three ranks
  double bus_factor;
  std::string op, root, wrong_in_place;
};

const Convention kConventions[] = {
    {"all_reduce", 1, 4.0 / 3, "mulsum", "-1", "0"},
    {"broadcast", 1, 1, "none", "2", "0"},
    {"reduce", 1, 1, "mulsum", "2", "0"},
    {"all_gather", 3, 2.0 / 3, "none", "-1", "0"},
    {"reduce_scatter", 3, 2.0 / 3, "mulsum", "-1", "0"},
    {"alltoall", 3, 2.0 / 3, "none", "-1", "N/A"},
    {"gather", 3, 2.0 / 3, "none", "2", "0"},
    {"scatter", 3, 2.0 / 3, "none", "2", "0"},
    {"sendrecv", 1, 1, "none", "-1", "N/A"},
    {"pingpong", 1, 3, "none", "-1", "N/A"},
};

// The last row is that of 512 KiB.
void expect_convention(const Convention &convention, const std::string &flags) {
  Outcome outcome =
      run_sweep("-e 512K -f 16 --repeats 1 -o mulsum -r 2 " + flags, convention.collective);
  SCOPED_TRACE(outcome.output);
  EXPECT_EQ(outcome.status, 0);
  std::vector<std::string> row;
  for (const std::string &line : lines_of(outcome.output)) {
    if (!line.empty() && line[0] != '#') row = words_of(line);
  }
  ASSERT_EQ(row.size(), kColumns);
  size_t block = 524288 / convention.blocks / 16 * 16;
  EXPECT_EQ(row[0], std::to_string(block * convention.blocks));
  EXPECT_EQ(row[1], std::to_string(block / 4));
  EXPECT_EQ(row[3], convention.op);
  EXPECT_EQ(row[4], convention.root);
  EXPECT_NEAR(std::stod(row[7]), std::stod(row[6]) * convention.bus_factor, 0.02);
  EXPECT_EQ(row[8], "0");
  EXPECT_EQ(row[12], convention.wrong_in_place);
}

TEST(HostPerf, EveryCollectiveFollowsNcclTests) {
  run_alone(Memory::host, [](Rank &) {
    for (const Convention &convention : kConventions) {
      for (const char *flags :
           {"--ranks 3 --move_root 1 --comms 2", "-t 3 -R 1 -u 1", "-g 3 -R 2 -m 2"}) {
        expect_convention(convention, flags);
      }
    }
  });
}

// These cover a wide input, a wide output and transfers.
TEST(GpuPerf, ReplaysGraphsOnWindows) {
  SKIP_WITHOUT_GPU();
  run_alone(Memory::gpu, [](Rank &) {
    for (int i : {3, 4, 5}) expect_convention(kConventions[i], "--ranks 3 -R 2 -G 1");
  });
}

TEST(HostPerf, PartsLieEvenlyBetweenThePowers) {
  run_alone(Memory::host, [](Rank &) {
    std::string sizes;
    for (const std::string &line :
         lines_of(run_sweep("-b 16 -e 128 --parts 3 --repeats 1").output)) {
      if (!line.empty() && line[0] != '#') sizes += words_of(line)[0] + " ";
    }
    EXPECT_EQ(sizes, "16 32 48 64 128 ");
  });
}

TEST(HostPerf, MulsumIsExactInEveryType) {
  run_alone(Memory::host, [](Rank &) {
    Outcome outcome = run_sweep("--ranks 3 -b 4K -e 4K --repeats 1 -d all -o mulsum");
    EXPECT_EQ(outcome.status, 0) << outcome.output;
    EXPECT_TRUE(matches(outcome.output, "f8e5m2 +mulsum"));
  });
}

// A second file, so that the loader makes a second instance of the library.
TEST(HostPerf, ComparesWithAnotherLibrary) {
  std::string copy = testing::TempDir() + "lockstep-copy-" + std::to_string(getpid()) + ".so";
  run_alone(Memory::host, [&](Rank &) {
    EXPECT_EQ(run_program({"cp", build_path("lib/libnccl.so.2"), copy}).status, 0);
    for (const char *flags : {"--ranks 2 --vs ", "--ranks 2 -R 2 --vs "}) {
      Outcome outcome = run_sweep(flags + copy);
      expect_table(outcome, kColumnsWithVs);
      EXPECT_TRUE(matches(outcome.output, "^# Geometric mean ratio : [0-9]"));
    }
  });
  unlink(copy.c_str());
}

// The calls are large enough to fill every slot.
TEST(HostPerf, EightRanksNeedUnder16MiBEach) {
  run_alone(Memory::host, [](Rank &) {
    Outcome outcome = run_sweep("--ranks 8 --costs 1 --repeats 1 -n 1 -w 0 -c 0 -b 32M -e 32M");
    EXPECT_EQ(outcome.status, 0);
    EXPECT_TRUE(matches(outcome.output, "^# Costs.* host memory ([1-9]|1[0-5])\\.[0-9] MiB"));
  });
}

TEST(HostPerf, TakesItsRankFromTorchrun) {
  ReservedPort port;
  run_processes(Memory::host, 2, [&](Rank &rank) {
    rank.configure("RANK", std::to_string(rank.number()));
    rank.configure("LOCAL_RANK", std::to_string(rank.number()));
    rank.configure("WORLD_SIZE", "2");
    rank.configure("MASTER_ADDR", "127.0.0.1");
    // The ranks meet one port above torchrun's own store.
    rank.configure("MASTER_PORT", std::to_string(port.number() - 1));
    Outcome outcome = run_sweep("");
    if (rank.number() == 0) {
      expect_table(outcome, kColumns);
      EXPECT_TRUE(matches(outcome.output, "Rank +1 "));
    } else {
      EXPECT_EQ(outcome.status, 0);
      EXPECT_EQ(outcome.output, "");
    }
  });
}

TEST(HostPerf, MistakesAreNamed) {
  run_alone(Memory::host, [](Rank &rank) {
    auto expect_refused = [](const std::string &flags, const std::string &culprit) {
      Outcome outcome = run_sweep(flags);
      EXPECT_GT(outcome.status, 0) << flags;
      EXPECT_TRUE(mentions(outcome.output, {culprit}));
    };
    expect_refused("--no-such-flag", "--no-such-flag");
    expect_refused("-b lots", "lots");
    expect_refused("--vs /no/such/library", "/no/such/library");
    rank.configure("NCCL_PROTO", "Simpel");
    expect_refused("--ranks 2", "Simpel");
  });
}

}  // namespace
