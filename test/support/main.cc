#include <gtest/gtest.h>
#include <unistd.h>

#include "support/spread.h"

namespace {

constexpr int kSkipped = 77;

// The caller's settings would change what the tests mean.
void reset_environment() {
  std::vector<std::string> names;
  for (char **entry = environ; *entry != nullptr; entry++) {
    std::string text = *entry;
    std::string name = text.substr(0, text.find('='));
    if (matches(name, "^(NCCL|LOCKSTEP|OMPI|PMI|PMIX|SLURM|MASTER|LOCAL)_|^(RANK|WORLD_SIZE)$")) {
      names.push_back(name);
    }
  }
  for (const std::string &name : names) set_env(name, "");
  set_env("NCCL_CONF_FILE", "/dev/null");
  set_env("NCCL_SOCKET_IFNAME", "lo");
  set_env("NCCL_IB_DISABLE", "1");  // a machine's own NICs are no place for tests
}

}  // namespace

int main(int argc, char **argv) try {
  testing::InitGoogleTest(&argc, argv);
  reset_environment();
  if (std::string obstacle = spread_prepare(); !obstacle.empty()) {
    printf("Skipped\n%s\n", obstacle.c_str());
    return kSkipped;
  }
  return RUN_ALL_TESTS();
} catch (const std::exception &error) {
  fprintf(stderr, "api_tests: %s\n", error.what());
  return 1;
}
