// Which way a slot is written depends on timings, so these tests supply them.
#include <gtest/gtest.h>

#include <algorithm>
#include <vector>

extern "C" {
#include "host/filler.h"
}

namespace {

constexpr char GUARD = 127;

void expect_exact_copy(filler state, size_t bytes, size_t shift) {
  std::vector<char> source(bytes + 1), slot(shift + bytes + 64, GUARD), expected = slot;
  for (size_t at = 0; at < source.size(); at++) source[at] = static_cast<char>(at % 101);
  std::copy_n(source.begin() + 1, bytes, expected.data() + shift);
  filler_copy(&state, slot.data() + shift, source.data() + 1, bytes);
  EXPECT_TRUE(slot == expected) << bytes << " bytes at " << shift << ", piece " << state.pieces;
}

TEST(Filler, EachWayCopiesExactlyWhetherTimedOrNot) {
  for (float cost_through : {1.0F, 100.0F})
    for (uint32_t pieces : {0U, 1U, 2U, UINT32_MAX})
      for (size_t bytes : {1, 4095, 4096, 4097, 16383, 16384, 16385, 16447, 131072})
        for (size_t shift : {0, 1, 16, 63})
          expect_exact_copy({pieces, {cost_through, 1.0F}}, bytes, shift);
}

TEST(Filler, OldTimingsAreReplaced) {
  constexpr float STALE = -1;
  std::vector<char> source(FILLER_CHOOSES_FROM), slot(source.size());
  filler state = {FILLER_WAYS, {STALE, STALE}};
  for (int piece = 0; piece < 1000; piece++)
    filler_copy(&state, slot.data(), source.data(), source.size());
  EXPECT_GE(state.cost[FILLER_THROUGH], 0);
  EXPECT_GE(state.cost[FILLER_PAST], 0);
}

}  // namespace
