// Ranks merge their tallies in whatever order notes arrive, and must all end with the same one.
#include <gtest/gtest.h>

#include <algorithm>
#include <cstring>
#include <random>
#include <vector>

extern "C" {
#include "control/tally.h"
}

namespace {

constexpr uint32_t kRanks = 200;

tally vote(uint32_t rank, uint32_t count, uint32_t number = 7) {
  tally made{};
  tally_add(&made, {number, count, 0, 0}, rank);
  return made;
}

tally merged(tally one, const tally &other) {
  tally_merge(&one, &other, kRanks);
  return one;
}

std::vector<uint32_t> ranks_of(const side &side) {
  return {side.ranks, side.ranks + side.count};
}

TEST(Tally, GroupsRanksByCallAndKeepsTheLowestNumber) {
  tally all = merged(merged(vote(5, 100, 9), vote(3, 100)), merged(vote(1, 100), vote(3, 100)));
  EXPECT_EQ(all.call, 7U);
  ASSERT_EQ(all.count, 2U);
  EXPECT_EQ(ranks_of(all.sides[0]), (std::vector<uint32_t>{1, 3}));
  EXPECT_EQ(ranks_of(all.sides[1]), std::vector<uint32_t>{5});
}

TEST(Tally, SlotsOfOneCallAreOneSide) {
  tally all = vote(0, 100);
  tally_add(&all, signature_for_slot(all.sides[0].call, 7, 400), 1);
  EXPECT_EQ(all.count, 1U);
}

// With more sides, and more ranks on each, than a tally keeps.
TEST(Tally, AnyOrderOfMergingGivesTheSameBytes) {
  tally first{};
  for (uint32_t seed = 0; seed < 50; seed++) {
    std::mt19937 random(seed);
    std::vector<tally> parts(kRanks);
    for (uint32_t rank = 0; rank < kRanks; rank++)
      parts[rank] = vote(rank, rank % 5, rank % 2 == 0 ? 255 : 256);
    for (; parts.size() > 1; parts.pop_back()) {
      std::shuffle(parts.begin(), parts.end(), random);
      parts.front() = merged(parts.front(), parts.back());
    }
    if (seed == 0) first = parts.front();
    ASSERT_EQ(parts.front().call, 255U);
    ASSERT_EQ(memcmp(&first, &parts.front(), sizeof first), 0) << "seed " << seed;
  }
  EXPECT_EQ(first.count, TALLY_SIDES);
  EXPECT_EQ(first.sides[0].count, SIDE_RANKS);
}

TEST(Tally, CountsAndRanksFromAPeerAreChecked) {
  tally theirs{};
  memset(&theirs, 0xff, sizeof theirs);
  EXPECT_EQ(merged({}, theirs).count, 0U);
  theirs.sides[0].ranks[0] = kRanks;
  theirs.sides[0].ranks[1] = kRanks - 1;
  tally ours = merged({}, theirs);
  ASSERT_EQ(ours.count, 1U);
  EXPECT_EQ(ranks_of(ours.sides[0]), std::vector<uint32_t>{kRanks - 1});
}

}  // namespace
