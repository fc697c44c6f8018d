// The process's latest error.
#include <gtest/gtest.h>

#include <atomic>
#include <string>
#include <thread>

extern "C" {
#include "base/error.h"
}

TEST(Error, CopyOfTheLastIsWholeWhileAnotherThreadPublishes) {
  const std::string texts[] = {std::string(2000, 'a'), std::string(2000, 'b')};
  auto publish = [&](int turn) {
    error_publish(error_set(ncclSystemError, "%s", texts[turn % 2].c_str()));
  };
  testing::internal::CaptureStderr();
  publish(0);
  std::atomic<bool> is_over = false;
  std::thread publisher([&] {
    for (int turn = 1; turn < 2000; turn++) publish(turn);
    is_over = true;
  });
  int torn = 0;
  for (char copy[ERROR_TEXT_BYTES]; !is_over; std::this_thread::yield()) {
    error_copy_last(copy);
    torn += copy != texts[0] && copy != texts[1];
  }
  publisher.join();
  testing::internal::GetCapturedStderr();
  EXPECT_EQ(torn, 0);
}

TEST(Error, LastDoesNotChangeUnderItsReader) {
  testing::internal::CaptureStderr();
  error_publish(error_set(ncclSystemError, "first"));
  const char *text = error_last();
  std::thread([] { error_publish(error_set(ncclSystemError, "second")); }).join();
  testing::internal::GetCapturedStderr();
  EXPECT_STREQ(text, "first");
  EXPECT_STREQ(error_last(), "second");
}
