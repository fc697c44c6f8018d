// The descriptors, threads and shared mappings that this process has. Shared memory has no name, so
// it is gone with its descriptors and mappings.
#pragma once

#include <gtest/gtest.h>

size_t count_shared_mappings();

class Belongings {
 public:
  Belongings();

  // Gives threads time to end.
  testing::AssertionResult have_not_grown() const;

 private:
  std::string describe() const;

  size_t descriptors_;
  size_t threads_;
  size_t mappings_;
};
