// How settings are read: forms, sources, precedence and the terms that ranks compare.
#include <gtest/gtest.h>
#include <sys/resource.h>
#include <unistd.h>

#include <cstdlib>
#include <fstream>
#include <map>
#include <optional>
#include <set>
#include <sstream>
#include <string>

extern "C" {
#include "base/clock.h"
#include "base/error.h"
#include "base/settings.h"
#include "base/settings_table.h"
}

namespace {

constexpr uint32_t kRing = 1 << ALGORITHM_RING;
constexpr uint32_t kTree = 1 << ALGORITHM_TREE;
constexpr uint32_t kDirect = 1 << ALGORITHM_ONE_SHOT | 1 << ALGORITHM_TWO_SHOT;

class Settings : public testing::Test {
 protected:
  void SetUp() override {
    for (const setting *entry = settings_table; entry->type; entry++) {
      for (const char *name : entry->names) {
        if (name) Set(name, nullptr);
      }
    }
    Set("NCCL_CONF_FILE", "/dev/null");
  }

  void TearDown() override {
    for (const auto &[name, value] : saved_) {
      value ? setenv(name.c_str(), value->c_str(), 1) : unsetenv(name.c_str());
    }
  }

  void Set(const char *name, const char *value) {
    const char *old = getenv(name);
    saved_.emplace(name, old ? std::optional<std::string>(old) : std::nullopt);
    value ? setenv(name, value, 1) : unsetenv(name);
  }

  settings Read(const ncclConfig_t *config = nullptr) {
    settings result;
    EXPECT_EQ(settings_read(&result, config), ncclSuccess) << error_text();
    return result;
  }

  settings With(const char *name, const char *value) {
    Set(name, value);
    settings result = Read();
    Set(name, nullptr);
    return result;
  }

  std::string Terms(const char *name, const char *value) {
    std::string all;
    for (const settings_term &term : With(name, value).terms) all += term.value + std::string("|");
    return all;
  }

  std::string Refusal(const char *name, const char *value) {
    Set(name, value);
    settings result;
    EXPECT_EQ(settings_read(&result, nullptr), ncclInvalidUsage) << name << "=" << value;
    Set(name, nullptr);
    return error_text();
  }

 private:
  std::map<std::string, std::optional<std::string>> saved_;
};

bool Has(const std::string &text, const std::string &part) {
  return text.find(part) != text.npos;
}

TEST_F(Settings, TableIsConsistent) {
  int agreed = 0;
  for (const setting *entry = settings_table; entry->type; entry++) {
    setting_value value;
    text remark = text_begin(nullptr, 0);
    EXPECT_TRUE(!entry->preset || entry->type->parse(entry, entry->preset, &value, &remark))
        << entry->help;
    EXPECT_TRUE(!entry->agreed || entry->type->add_value) << entry->help;
    agreed += entry->agreed;
  }
  EXPECT_EQ(agreed, SETTINGS_TERM_COUNT);
}

TEST_F(Settings, EachNameIsListedOnce) {
  std::set<std::string> names;
  for (const setting *entry = settings_table; entry->type; entry++) {
    for (const char *name : entry->names) EXPECT_TRUE(!name || names.insert(name).second) << name;
  }
  for (const inert_names *row = settings_inert; row->topic; row++) {
    std::istringstream words(row->names);
    for (std::string name; words >> name;) EXPECT_TRUE(names.insert("NCCL_" + name).second) << name;
  }
}

TEST_F(Settings, Defaults) {
  settings s = With("NCCL_BUFFSIZE", " ");
  EXPECT_EQ(s.algorithms[COLLECTIVE_ALL_REDUCE], kDirect | kRing | kTree);
  EXPECT_EQ(s.buffer_bytes | s.chunk_bytes | s.min_channels | s.max_channels, 0);
  EXPECT_TRUE(s.fallback && s.graph_mixing && !s.p2p_disabled && !s.shm_disabled);
  EXPECT_EQ(s.timeout, NEVER);
  EXPECT_EQ(s.grace, -1);
}

TEST_F(Settings, ValuesAreReadAsPeopleWriteThem) {
  for (const char *size : {"4194304", "4M", "4mib", " 4 MB\r", "\"4096k\"", "0x400000"}) {
    EXPECT_EQ(With("NCCL_BUFFSIZE", size).buffer_bytes, 4 << 20) << size;
  }
  for (const char *yes : {"1", "TRUE", "' on '", "Yes", "0X01"}) {
    EXPECT_TRUE(With("NCCL_SHM_DISABLE", yes).shm_disabled) << yes;
  }
  for (const char *time : {"1.5", "1500ms", "1.5 S", "0.025m"}) {
    EXPECT_EQ(With("LOCKSTEP_TIMEOUT", time).timeout, 1500 * MILLISECOND) << time;
  }
  EXPECT_EQ(With("LOCKSTEP_GRACE", "Off").grace, NEVER);
  EXPECT_EQ(With("LOCKSTEP_GRACE", "0").grace, 0);
}

TEST_F(Settings, P2pLevelTakesNamesAndNumbers) {
  EXPECT_EQ(With("NCCL_P2P_LEVEL", "nvl").p2p_level, DISTANCE_NVL);
  EXPECT_EQ(With("NCCL_P2P_LEVEL", "2").p2p_level, DISTANCE_PXB);
  EXPECT_EQ(With("NCCL_P2P_LEVEL", "5").p2p_level, DISTANCE_SYS);
  EXPECT_FALSE(With("NCCL_P2P_LEVEL", "PIX").p2p_disabled);
  EXPECT_TRUE(With("NCCL_P2P_LEVEL", "0").p2p_disabled);
  EXPECT_TRUE(Has(Refusal("NCCL_P2P_LEVEL", "near"), "PXB"));
}

TEST_F(Settings, BlockingVariableBeatsTheConfig) {
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  EXPECT_TRUE(Read(&config).blocking);
  config.blocking = 0;
  EXPECT_FALSE(Read(&config).blocking);
  Set("NCCL_COMM_BLOCKING", "true");
  EXPECT_TRUE(Read(&config).blocking);
}

TEST_F(Settings, Logging) {
  EXPECT_EQ(With("NCCL_DEBUG_LEVELS", "version, info").debug.level, DEBUG_INFO);
  EXPECT_EQ(With("NCCL_DEBUG_TIMESTAMP_LEVELS", "").debug.timestamp_levels, 0U);
  EXPECT_STREQ(With("NCCL_DEBUG_TIMESTAMP_FORMAT", "").debug.timestamp_format, "");
}

TEST_F(Settings, RefusalsNameSourceAndForms) {
  for (const char *bad : {"lots", "-1", "4X", "1", "2G", "0x", ".", "99999999999999999999999"}) {
    std::string message = Refusal("NCCL_BUFFSIZE", bad);
    EXPECT_TRUE(Has(message, "NCCL_BUFFSIZE=" + std::string(bad) + " in the environment"))
        << message;
    EXPECT_TRUE(Has(message, "16 KiB to 1 GiB")) << message;
  }
  EXPECT_TRUE(Has(Refusal("NCCL_NET", "AWS Libfabric"), "IB, Socket"));
  EXPECT_TRUE(Has(Refusal("NCCL_DEBUG", "loud"), "INFO"));
  EXPECT_TRUE(Has(Refusal("NCCL_ALGO", "Ring,Rung"), "\"Rung\""));
  EXPECT_TRUE(Has(Refusal("NCCL_ALGO", "ring;tree"), "needs a collective"));
  EXPECT_TRUE(Has(Refusal("NCCL_PROTO", "^LL,Simple"), "AllReduce"));
  EXPECT_TRUE(Has(Refusal("NCCL_ALGO", "broadcast:^all"), "Broadcast"));
  EXPECT_TRUE(Has(Refusal("NCCL_SHM_DISABLE", "2"), "yes"));
  EXPECT_FALSE(Has(Refusal("LOCKSTEP_SECRET", std::string(300, 'z').c_str()), "zz"));
}

TEST_F(Settings, MethodsAreSetForEachCollective) {
  settings s = With("NCCL_ALGO", "ring, direct ; AllReduce:^ring,direct;");
  EXPECT_EQ(s.algorithms[COLLECTIVE_REDUCE], kRing | kDirect);
  EXPECT_EQ(s.algorithms[COLLECTIVE_ALL_REDUCE], kTree);
  EXPECT_EQ(With("NCCL_ALGO", "NVLS").algorithms[COLLECTIVE_ALL_REDUCE], kDirect | kRing);
}

TEST_F(Settings, TermsFollowMeaning) {
  std::string unset = Terms("NCCL_ALGO", nullptr);
  EXPECT_EQ(Terms("NCCL_ALGO", "^NVLS"), unset);
  EXPECT_EQ(Terms("NCCL_PROTO", "^LL128"), unset);
  EXPECT_EQ(Terms("NCCL_MAX_NCHANNELS", "128"), unset);
  EXPECT_EQ(Terms("NCCL_ALGO", "ring"), Terms("NCCL_ALGO", "^Tree,Direct"));
  EXPECT_EQ(Terms("NCCL_MAX_CTAS", "4"), Terms("NCCL_MAX_NRINGS", "0x4"));
  EXPECT_NE(Terms("NCCL_ALGO", "allreduce:ring"), unset);
}

TEST_F(Settings, ChannelBoundsCombine) {
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  config.maxCTAs = 2;
  EXPECT_EQ(Read(&config).max_channels, 2);
  Set("NCCL_MAX_NCHANNELS", "16");
  Set("NCCL_MAX_CTAS", "8");
  Set("NCCL_MIN_NCHANNELS", "3");
  Set("NCCL_MIN_NRINGS", "5");
  EXPECT_EQ(Read(&config).max_channels, 8);
  EXPECT_EQ(Read(&config).min_channels, 5);
  EXPECT_EQ(With("NCCL_MIN_CTAS", "100").min_channels, 8);
}

TEST_F(Settings, ClusterWideBoundsKeepTheProgramsOwn) {
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  config.minCTAs = 4;
  config.maxCTAs = 6;
  Set("NCCL_MIN_NCHANNELS", "2");
  Set("NCCL_MAX_NCHANNELS", "32");
  EXPECT_EQ(Read(&config).min_channels, 4);
  EXPECT_EQ(Read(&config).max_channels, 6);
  Set("NCCL_MAX_NCHANNELS", "5");
  EXPECT_EQ(Read(&config).max_channels, 5);
  Set("NCCL_MIN_CTAS", "3");
  EXPECT_EQ(Read(&config).min_channels, 3);
}

TEST_F(Settings, FilesYieldToTheEnvironmentAndLeaveItAlone) {
  std::string path = testing::TempDir() + "lockstep-" + std::to_string(getpid()) + ".conf";
  std::ofstream(path)
      << "\xef\xbb\xbfNCCL_ALGO=Tree\r\n\r\n# NCCL_BUFFSIZE=1M\r\n"
      << " export NCCL_BUFFSIZE = \"2M\"  # why\r\nNCCL_HOSTID='a #b'\rNCCL_PROTO=LL";
  Set("NCCL_CONF_FILE", path.c_str());
  settings s = With("NCCL_PROTO", "Simple");
  unlink(path.c_str());
  EXPECT_EQ(s.algorithms[COLLECTIVE_ALL_REDUCE], kTree);
  EXPECT_EQ(s.protocols[COLLECTIVE_ALL_REDUCE], 1U << PROTOCOL_SIMPLE);
  EXPECT_EQ(s.buffer_bytes, 2 << 20);
  EXPECT_STREQ(s.host_id, "a #b");
  EXPECT_TRUE(Has(s.terms[2].origin, path + ":4")) << s.terms[2].origin;
  EXPECT_EQ(getenv("NCCL_ALGO"), nullptr);
}

TEST_F(Settings, FileIsNotSkippedForLackOfDescriptors) {
  rlimit usual{};
  ASSERT_EQ(getrlimit(RLIMIT_NOFILE, &usual), 0);
  rlimit none = {0, usual.rlim_max};
  ASSERT_EQ(setrlimit(RLIMIT_NOFILE, &none), 0);
  settings unread;
  ncclResult_t result = settings_read(&unread, nullptr);
  ASSERT_EQ(setrlimit(RLIMIT_NOFILE, &usual), 0);
  EXPECT_EQ(result, ncclSystemError);
  EXPECT_TRUE(Has(error_text(), "settings in /dev/null: Too many open files")) << error_text();
}

TEST_F(Settings, FileOverTheLimitIsIgnoredAndNotCut) {
  std::string path = testing::TempDir() + "lockstep-" + std::to_string(getpid()) + ".conf";
  std::string line = "\nNCCL_HOSTID=node1";
  std::ofstream(path) << std::string((1 << 20) - line.size(), '#') << line;
  Set("NCCL_CONF_FILE", path.c_str());
  EXPECT_STREQ(Read().host_id, "node1");
  std::ofstream(path, std::ios::app) << "7";
  testing::internal::CaptureStderr();
  EXPECT_STREQ(Read().host_id, "");
  EXPECT_TRUE(Has(testing::internal::GetCapturedStderr(), "is ignored: it is larger than 1 MiB"));
  unlink(path.c_str());
}

}  // namespace
