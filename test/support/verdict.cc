#include "support/verdict.h"

#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

void expect_verdict(Rank &rank, Comm &comm, double since, ncclResult_t expected,
                    const Phrases &phrases, double seconds) {
  seconds *= number_in_env("TEST_SLOWDOWN", 1);
  eventually([&] { return comm.async_error() != ncclSuccess; }, seconds + 5);
  EXPECT_EQ(comm.async_error(), expected) << ncclGetLastError(nullptr);
  EXPECT_LT(seconds_now() - since, seconds);
  expect_reported(rank, phrases);
  std::string cause = ncclGetLastError(nullptr);
  EXPECT_TRUE(rank.all_hold(std::hash<std::string>()(cause))) << "not all ranks say\n" << cause;
}

double start_together(Rank &rank) {
  rank.barrier();
  return seconds_now();
}

std::string named(int rank) {
  return "rank " + std::to_string(rank) + " (host";
}

ncclConfig_t config_named(const char *name) {
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  config.commName = name;
  return config;
}

// The child does the stopping too, so that the order of the signals is certain.
void stop_self_for(double seconds) {
  pid_t self = getpid();
  pid_t child = fork();
  ASSERT_GE(child, 0);
  if (child == 0) {
    kill(self, SIGSTOP);
    sleep_seconds(seconds);
    kill(self, SIGCONT);
    _exit(0);
  }
  waitpid(child, nullptr, 0);
}

void expect_one_warning(Rank &rank, Noticeboard &board, const Phrases &phrases) {
  std::string text = board.all_stderr(rank);
  EXPECT_EQ(text.rfind("lockstep: "), 0U) << text;
  EXPECT_LE(lines_of(text).size(), 30U) << text;
  EXPECT_TRUE(mentions(text, phrases));
}

double processor_seconds() {
  timespec time{};
  clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &time);
  return static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_nsec) * 1e-9;
}
