#include "support/belongings.h"

#include <algorithm>

#include "support/system.h"

size_t count_shared_mappings() {
  std::vector<std::string> lines = lines_of(read_file("/proc/self/maps"));
  return std::count_if(lines.begin(), lines.end(), [](const std::string &line) {
    return line.find("/memfd:") != std::string::npos;
  });
}

Belongings::Belongings()
    : descriptors_(count_entries("/proc/self/fd")),
      threads_(count_entries("/proc/self/task")),
      mappings_(count_shared_mappings()) {}

testing::AssertionResult Belongings::have_not_grown() const {
  auto holds = [&] {
    Belongings now;
    return now.descriptors_ <= descriptors_ && now.threads_ <= threads_ &&
           now.mappings_ <= mappings_;
  };
  if (eventually(holds, 30)) return testing::AssertionSuccess();
  return testing::AssertionFailure() << "from " << describe() << " to " << Belongings().describe();
}

std::string Belongings::describe() const {
  return std::to_string(descriptors_) + " descriptors, " + std::to_string(threads_) +
         " threads and " + std::to_string(mappings_) + " mappings";
}
