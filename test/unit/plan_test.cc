// Plans and places for jobs that no machine here can run.
#include <gtest/gtest.h>

#include <algorithm>
#include <numeric>
#include <vector>

extern "C" {
#include "collectives/choice.h"
#include "collectives/place.h"
}

namespace {

settings defaults() {
  settings all{};
  std::fill_n(all.algorithms, COLLECTIVE_COUNT, (1U << ALGORITHM_COUNT) - 1);
  std::fill_n(all.protocols, COLLECTIVE_COUNT, (1U << PROTOCOL_COUNT) - 1);
  return all;
}

plan plan_for(const census &census, const settings &settings = defaults()) {
  plan derived{};
  EXPECT_EQ(plan_derive(&derived, &census, &settings), ncclSuccess);
  return derived;
}

size_t gpu_bytes(const plan &plan) {
  return plan.most_peers * round_up(plan_inbox_bytes(&plan), GPU_PAGE_BYTES);
}

TEST(Plan, EightSeparateGpusFitTheArenaWithManyChannels) {
  plan plan = plan_for({8, 8, UINT32_MAX, FABRIC_GPU, 8});
  EXPECT_TRUE(plan_is_direct(&plan));
  EXPECT_EQ(plan.most_peers, 7U);
  EXPECT_LE(gpu_bytes(plan), size_t{48} << 20);
  EXPECT_GE(plan.channels, 32U);
  EXPECT_GE(plan.shape.capacity[PROTOCOL_SIMPLE], 16U << 10);
}

TEST(Plan, EveryJobFitsTheArenaWhateverItAsksFor) {
  settings greedy = defaults();
  greedy.min_channels = MAX_CHANNELS;
  greedy.chunk_bytes = 8 << 20;
  for (uint32_t ranks : {2, 3, 5, 8, 9, 16, 17, 72, 4096}) {
    for (fabric fabric : {FABRIC_GPU, FABRIC_MEMORY, FABRIC_NETWORK}) {
      for (const settings &settings : {defaults(), greedy}) {
        EXPECT_LE(gpu_bytes(plan_for({ranks, ranks, UINT32_MAX, fabric, 8}, settings)),
                  size_t{GPU_ARENA_BYTES});
        plan host = plan_for({ranks, 0, UINT32_MAX, fabric, 8}, settings);
        EXPECT_LE(host.most_peers * plan_inbox_bytes(&host), size_t{HOST_ARENA_BYTES});
        EXPECT_GE(host.shape.capacity[PROTOCOL_SIMPLE], 4U << 10);
      }
    }
  }
}

// Each LL word is a trip across the bus, where Simple's data crosses in bulk.
TEST(Choice, GpusUseLlAcrossTheBusOnlyForTinyCalls) {
  for (fabric fabric : {FABRIC_MEMORY, FABRIC_NETWORK}) {
    plan plan = plan_for({2, 2, UINT32_MAX, fabric, 2});
    const uint32_t order[] = {0, 1};
    place place{};
    peer_list peers{};
    ASSERT_EQ(place_find(&place, &peers, &plan, order, order, 0), ncclSuccess);
    auto protocol = [&](uint64_t bytes) {
      return choice_make(&plan, &place, COLLECTIVE_ALL_REDUCE, bytes).protocol;
    };
    EXPECT_EQ(protocol(256), PROTOCOL_LL);
    for (uint64_t bytes = 2048; bytes < 1 << 20; bytes += bytes / 4)
      EXPECT_EQ(protocol(bytes), PROTOCOL_SIMPLE) << bytes;
    place_free(&place);
  }
}

struct Job {
  explicit Job(uint32_t ranks) : places(ranks), peers(ranks) {
    plan plan = plan_for({ranks, 0, UINT32_MAX, FABRIC_NETWORK, 1});
    most_peers = plan.most_peers;
    std::vector<uint32_t> order(ranks);
    std::iota(order.rbegin(), order.rend(), 0);
    for (uint32_t rank = 0; rank < ranks; rank++) {
      EXPECT_EQ(place_find(&places[rank], &peers[rank], &plan, order.data(), order.data(), rank),
                ncclSuccess);
    }
  }
  ~Job() {
    for (place &place : places) place_free(&place);
  }

  uint32_t rank_in(uint32_t rank, peer_set set) const {
    return peers[rank].ranks[peer_set_member(set, 0)];
  }

  bool has(uint32_t rank, peer_set set, uint32_t other) const {
    for (; set; set &= set - 1) {
      if (rank_in(rank, set) == other) return true;
    }
    return false;
  }

  std::vector<place> places;
  std::vector<peer_list> peers;
  uint32_t most_peers;
};

void expect_tree(const Job &job, int tree) {
  uint32_t roots = 0;
  uint32_t children = 0;
  for (uint32_t rank = 0; rank < job.places.size(); rank++) {
    const auto &branch = job.places[rank].trees[tree];
    children += bit_count(branch.children);
    roots += branch.parent == 0;
    if (!branch.parent) continue;
    uint32_t parent = job.rank_in(rank, branch.parent);
    EXPECT_TRUE(job.has(parent, job.places[parent].trees[tree].children, rank));
    EXPECT_EQ(branch.depth, job.places[parent].trees[tree].depth + 1);
    EXPECT_LT(1U << (branch.depth - 1), job.places.size());
  }
  EXPECT_EQ(roots, 1U);
  EXPECT_EQ(children, job.places.size() - 1);
}

TEST(Place, RingAndTreesSpanAllRanksWithinThePlansPeers) {
  std::vector<uint32_t> sizes(130);
  std::iota(sizes.begin(), sizes.end(), 2);
  sizes.insert(sizes.end(), {1023, 1024, 1025});
  for (uint32_t ranks : sizes) {
    SCOPED_TRACE(ranks);
    Job job(ranks);
    expect_tree(job, 0);
    expect_tree(job, 1);
    for (uint32_t rank = 0; rank < ranks; rank++) {
      EXPECT_LE(job.peers[rank].count, job.most_peers);
      EXPECT_EQ(job.rank_in(rank, job.places[rank].ring_previous), (rank + 1) % ranks);
      EXPECT_EQ(job.rank_in(rank, job.places[rank].ring_next), (rank + ranks - 1) % ranks);
    }
  }
}

}  // namespace
