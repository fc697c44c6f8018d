// When a GPU rank's next call is provably behind another communicator's launch, and what a trace
// makes of its record.
#include <gtest/gtest.h>

extern "C" {
#include "control/journal.h"
#include "control/sampler.h"
}

namespace {

constexpr uint64_t kStream = 1, kOtherStream = 2, kGraph = 3, kOtherGraph = 4;

struct Journal : testing::Test {
  Journal() {
    journal_open(&idle, true);
    journal_open(&busy, true);
  }

  static ticket_number launch(journal &journal, uint64_t stream) {
    return journal_add(&journal, stream, {});
  }

  bool is_behind(ticket_number blocker, ticket_number started = 0) {
    return journal_is_behind(&idle, started, &busy, blocker);
  }

  journal idle{}, busy{};
};

TEST_F(Journal, OnlyTheFirstUnstartedLaunchCounts) {
  ticket_number blocker = launch(busy, kStream);
  EXPECT_FALSE(is_behind(blocker));
  ticket_number first = launch(idle, kOtherStream);
  ticket_number second = launch(idle, kOtherStream);
  ticket_number third = launch(idle, kStream);
  EXPECT_FALSE(is_behind(blocker));
  EXPECT_FALSE(is_behind(blocker, first));
  EXPECT_TRUE(is_behind(blocker, second));
  EXPECT_FALSE(is_behind(blocker, third));
}

TEST_F(Journal, BlockerKeepsItsStreamWhenLaterLaunchesTakeAnother) {
  ticket_number blocker = launch(busy, kStream);
  ticket_number later = launch(busy, kOtherStream);
  launch(idle, kStream);
  EXPECT_TRUE(is_behind(blocker));
  EXPECT_FALSE(is_behind(later));
}

TEST_F(Journal, WhatIsForgottenProvesNothing) {
  auto alternate = [](journal &journal) {
    for (int i = 0; i < JOURNAL_RUNS; i++) launch(journal, i % 2 == 0 ? kOtherStream : kStream);
  };
  ticket_number blocker = launch(busy, kStream);
  launch(idle, kStream);
  alternate(busy);
  EXPECT_FALSE(is_behind(blocker));
  ticket_number recent = launch(busy, kOtherStream);
  alternate(idle);
  EXPECT_FALSE(is_behind(recent));
}

TEST_F(Journal, InOneGraphOnlyALaterLaunchIsBehind) {
  journal_add_captured(&idle, kGraph);
  ticket_number blocker = journal_add_captured(&busy, kGraph);
  EXPECT_FALSE(is_behind(blocker));
  journal_add_captured(&idle, kGraph);
  EXPECT_TRUE(is_behind(blocker));
  ticket_number direct = launch(idle, kOtherStream);
  EXPECT_FALSE(is_behind(blocker));
  EXPECT_TRUE(is_behind(blocker, direct));
}

TEST_F(Journal, SecondGraphOfEitherCommunicatorEndsTheProof) {
  for (journal *twice : {&idle, &busy}) {
    journal_open(&idle, true);
    journal_open(&busy, true);
    journal_add_captured(twice, kOtherGraph);
    ticket_number blocker = journal_add_captured(&busy, kGraph);
    journal_add_captured(&idle, kGraph);
    EXPECT_FALSE(is_behind(blocker));
  }
}

TEST_F(Journal, ReplayOrDirectCallThatMayOvertakeEndsTheProof) {
  ticket_number direct = launch(busy, kStream);
  journal_add_captured(&idle, kGraph);
  launch(idle, kStream);
  EXPECT_FALSE(is_behind(direct));

  journal_open(&idle, false);
  ticket_number captured = journal_add_captured(&busy, kGraph);
  journal_add_captured(&idle, kGraph);
  EXPECT_FALSE(is_behind(captured));
}

struct Sampler : testing::Test {
  // As a replayed kernel does: the ticket never changes.
  void start(uint32_t number, uint32_t empty_calls = 0) {
    record_collective(&page.record, {}, number, 1 + empty_calls, TICKET_CAPTURED);
  }

  std::string look() {
    event events[SAMPLER_MOST_EVENTS];
    std::string seen;
    for (int i = 0, count = sampler_look(&state, &page, events); i < count; i++) {
      const char *tags[] = {"+", "transfers", "-", "mark", "missed"};
      seen += tags[events[i].kind];
      if (events[i].kind == EVENT_CALL) seen += std::to_string(events[i].call.call);
      if (events[i].kind == EVENT_MISSED) seen += std::to_string(events[i].call.count);
    }
    return seen;
  }

  status page{};
  sampler state{};
};

TEST_F(Sampler, SeesEachCallOnceAndCountsThoseThatLeftTheRecord) {
  EXPECT_EQ(look(), "");
  start(1);
  EXPECT_EQ(look(), "+1");
  EXPECT_EQ(look(), "");
  page.finished = 1;
  EXPECT_EQ(look(), "-");
  start(22, 20);
  start(23);
  page.finished = 22;
  EXPECT_EQ(look(), "+22-+23");
  for (uint32_t number = 24; number <= 34; number++) start(number);
  page.finished = 34;
  EXPECT_EQ(look(), "-missed3+27-+28-+29-+30-+31-+32-+33-+34-");
  for (ticket_number ticket : {2, 4}) {
    record_start(&page.record, &page.record.transfers, {34, 0, 0, 0}, ticket);
    EXPECT_EQ(look(), "mark");
    EXPECT_EQ(look(), "");
  }
}

}  // namespace
