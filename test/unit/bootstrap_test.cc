// The meeting of ranks at init, with threads as ranks, over loopback.
#include <gtest/gtest.h>
#include <linux/tcp.h>
#include <poll.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <cstring>
#include <filesystem>
#include <functional>
#include <string>
#include <thread>
#include <vector>

extern "C" {
#include "base/clock.h"
#include "control/bootstrap.h"
#include "control/meeting_wire.h"
#include "control/unique_id.h"
#include "control/visit.h"
#include "os/descriptor.h"
#include "os/dial.h"
}

namespace {

constexpr patience kEndless = {-1, NEVER};

struct Outcome {
  ncclResult_t result;
  std::string text;
};

settings Read(const char *name = nullptr, const char *value = nullptr) {
  if (name) setenv(name, value, 1);
  settings result;
  EXPECT_EQ(settings_read(&result, nullptr), ncclSuccess) << error_text();
  if (name) unsetenv(name);
  return result;
}

// A whole init: join, one checked gather, finish.
Outcome Init(const ncclUniqueId &id, int rank, int count, const settings &own,
             const cause *trouble = nullptr) {
  bootstrap *joined;
  ncclResult_t result = bootstrap_join(&joined, &id, rank, count, &own, trouble);
  if (result == ncclSuccess) {
    std::vector<int> all(count);
    result = bootstrap_gather(joined, &rank, all.data(), sizeof rank);
    for (int i = 0; i < count && result == ncclSuccess; i++) EXPECT_EQ(all[i], i);
  }
  result = bootstrap_finish(joined, result);
  return {result, result == ncclSuccess ? "" : error_text()};
}

std::vector<Outcome> OnThreads(int count, const std::function<Outcome(int)> &body) {
  std::vector<Outcome> outcomes(count);
  std::vector<std::thread> threads;
  threads.reserve(count);
  for (int i = 0; i < count; i++) threads.emplace_back([&, i] { outcomes[i] = body(i); });
  for (std::thread &thread : threads) thread.join();
  return outcomes;
}

void ExpectAll(const std::vector<Outcome> &outcomes, ncclResult_t result,
               const std::vector<std::string> &facts = {}) {
  for (const Outcome &outcome : outcomes) {
    EXPECT_EQ(outcome.result, result) << outcome.text;
    EXPECT_EQ(outcome.text, outcomes[0].text);
  }
  for (const std::string &fact : facts) {
    EXPECT_NE(outcomes[0].text.find(fact), std::string::npos) << fact << " in " << outcomes[0].text;
  }
}

ncclUniqueId NewId() {
  ncclUniqueId id;
  EXPECT_EQ(bootstrap_create_id(&id), ncclSuccess) << error_text();
  return id;
}

unique_id Unpack(const ncclUniqueId &id) {
  unique_id unpacked;
  EXPECT_EQ(unique_id_unpack(&unpacked, &id), ncclSuccess);
  return unpacked;
}

address AddressOf(const unique_id &id) {
  address addresses[CONTACT_MAX_ADDRESSES];
  EXPECT_EQ(contact_list(&id.contact, addresses), 1);
  return addresses[0];
}

// A connection to the meeting point that has shown the token, and said nothing else.
int Dial(const ncclUniqueId &id) {
  unique_id unpacked = Unpack(id);
  address meeting = AddressOf(unpacked);
  int fd = -1;
  EXPECT_EQ(dial_address(&meeting, &unpacked.token, 0, kEndless, &fd), ncclSuccess);
  return fd;
}

ncclUniqueId FixedId() {
  address free_address = {};
  free_address.v4.sin_family = AF_INET;
  free_address.v4.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
  int listener;
  EXPECT_EQ(socket_listen(&free_address, false, &listener), ncclSuccess);
  descriptor_close(&listener);
  char text[ADDRESS_TEXT_BYTES];
  setenv("NCCL_COMM_ID", address_text(&free_address, text), 1);
  ncclUniqueId id = NewId();
  unsetenv("NCCL_COMM_ID");
  return id;
}

long CountDescriptors() {
  return std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {});
}

class Bootstrap : public testing::Test {
 protected:
  void SetUp() override {
    setenv("NCCL_SOCKET_IFNAME", "lo", 1);
    plain = Read("LOCKSTEP_TIMEOUT", "20");
  }

  std::vector<Outcome> InitAll(const ncclUniqueId &id, int count) {
    return OnThreads(count, [&](int rank) { return Init(id, rank, count, plain); });
  }

  settings plain;
};

TEST_F(Bootstrap, RanksMeetAndLeaveNothingBehind) {
  long before = CountDescriptors();
  for (int count : {1, 2, 8, 100}) ExpectAll(InitAll(NewId(), count), ncclSuccess);
  ncclUniqueId id;
  ASSERT_EQ(bootstrap_create_private_id(&id), ncclSuccess);
  ExpectAll(InitAll(id, 4), ncclSuccess);
  EXPECT_LE(CountDescriptors(), before);
}

TEST_F(Bootstrap, DisagreementNamesValuesOriginsAndRanks) {
  settings odd = Read("NCCL_BUFFSIZE", "1M");
  ncclUniqueId id = NewId();
  ExpectAll(OnThreads(4, [&](int rank) { return Init(id, rank, 4, rank == 3 ? odd : plain); }),
            ncclInvalidUsage,
            {"about NCCL_BUFFSIZE", "ranks 0-2", "default", "rank 3", "1048576",
             "=1M in the environment", "pid"});
}

TEST_F(Bootstrap, RankCountsAndDuplicatesAreNamed) {
  ncclUniqueId id = NewId();
  ExpectAll(OnThreads(2, [&](int rank) { return Init(id, rank, 2 + rank, plain); }),
            ncclInvalidUsage, {"nranks=2", "nranks=3"});
  ExpectAll({Init(id, 2, 3, plain)}, ncclInvalidUsage, {"nranks=2", "nranks=3"});
  id = NewId();
  ExpectAll(OnThreads(2, [&](int) { return Init(id, 1, 2, plain); }), ncclInvalidUsage,
            {"rank 1 is claimed twice"});
  ExpectAll({Init(id, 0, 2, plain)}, ncclInvalidUsage, {"rank 1 is claimed twice"});
}

TEST_F(Bootstrap, AnotherWireVersionIsNamed) {
  ncclUniqueId id = NewId();
  int fd = Dial(id);
  meeting_introduction future = {999, 2, 0, meeting_this_process(1)};
  meeting_send(fd, MEETING_GREETING, &future, sizeof future);
  ExpectAll({Init(id, 0, 2, plain)}, ncclInvalidUsage, {"wire version", "version 999"});
  descriptor_close(&fd);
}

TEST_F(Bootstrap, TroubleReachesEveryRank) {
  cause trouble = {ncclSystemError, "no %s memory"};
  ncclUniqueId id = NewId();
  ExpectAll(
      OnThreads(3,
                [&](int rank) { return Init(id, rank, 3, plain, rank == 1 ? &trouble : nullptr); }),
      ncclSystemError, {"rank 1 (host", "no %s memory"});
}

TEST_F(Bootstrap, LaterFailureRaisesTheAlarm) {
  ncclUniqueId id = NewId();
  auto body = [&](int rank) {
    bootstrap *joined;
    EXPECT_EQ(bootstrap_join(&joined, &id, rank, 3, &plain, nullptr), ncclSuccess);
    pollfd alarm = {bootstrap_alarm(joined), POLLIN, 0};
    EXPECT_TRUE(rank == 2 || poll(&alarm, 1, 5000) == 1);
    ncclResult_t result =
        rank == 2 ? error_set(ncclSystemError, "first") : error_set(ncclRemoteError, "later");
    result = bootstrap_finish(joined, result);
    return Outcome{result, error_text()};
  };
  ExpectAll(OnThreads(3, body), ncclSystemError, {"rank 2", "first"});
}

TEST_F(Bootstrap, DeadRankIsNamed) {
  for (int victim : {0, 1}) {
    ncclUniqueId id = FixedId();
    pid_t child = fork();
    if (child == 0) {
      bootstrap *joined;
      bootstrap_join(&joined, &id, victim, 2, &plain, nullptr);
      clock_sleep(100 * MILLISECOND);
      raise(SIGKILL);
    }
    ExpectAll({Init(id, 1 - victim, 2, plain)}, ncclRemoteError,
              {"rank " + std::to_string(victim), "pid " + std::to_string(child), "exited"});
    waitpid(child, nullptr, 0);
  }
}

TEST_F(Bootstrap, TimeoutNamesWhoIsAwaited) {
  ncclUniqueId id = NewId();
  ExpectAll({Init(id, 1, 2, Read("LOCKSTEP_TIMEOUT", "50ms"))}, ncclRemoteError,
            {"for rank 0", "LOCKSTEP_TIMEOUT"});
  ExpectAll({Init(id, 0, 2, plain)}, ncclRemoteError, {"for rank 0"});
  ExpectAll({Init(FixedId(), 1, 2, Read("LOCKSTEP_TIMEOUT", "50ms"))}, ncclRemoteError,
            {"for rank 0"});
}

// Greets as a rank would, and leaves the rest to the test.
void Arrive(visit *own, const ncclUniqueId &id, int rank, int count, const settings &chosen) {
  unique_id unpacked = Unpack(id);
  meeting_welcome welcome;
  visit_prepare(own, &unpacked, rank, count, NEVER, {-1, nullptr, nullptr});
  ASSERT_EQ(visit_survey(own, &chosen), ncclSuccess);
  ASSERT_EQ(visit_greet(own, &chosen), ncclSuccess);
  ASSERT_EQ(visit_await(own, MEETING_WELCOME, &welcome, sizeof welcome), ncclSuccess);
}

// The answer to the gather is larger than a socket's buffer, and rank 0 reads it last of all.
TEST_F(Bootstrap, RankThatStopsReadingHoldsUpNobodyElse) {
  constexpr int kRanks = 300;
  const std::vector<char> mine(MEETING_MAX_GATHER_BYTES, 'x');
  ncclUniqueId id;
  ASSERT_EQ(bootstrap_create_private_id(&id), ncclSuccess);
  std::atomic<int> answered = 0;
  auto body = [&](int rank) {
    visit own;
    Arrive(&own, id, rank, kRanks, plain);
    meeting_send(own.fd, MEETING_GATHER, mine.data(), mine.size());
    while (rank == 0 && answered < kRanks - 1) clock_sleep(MILLISECOND);
    std::vector<char> all(mine.size() * kRanks);
    EXPECT_EQ(visit_await(&own, MEETING_GATHER, all.data(), all.size()), ncclSuccess);
    EXPECT_EQ(all, std::vector<char>(all.size(), 'x'));
    answered++;
    meeting_send(own.fd, MEETING_FINISH, nullptr, 0);
    ncclResult_t result = visit_await(&own, MEETING_FINISH, nullptr, 0);
    visit_end(&own);
    return Outcome{result, ""};
  };
  ExpectAll(OnThreads(kRanks, body), ncclSuccess);
}

// Each rank gives the most that it may. `joined` is left for the caller to finish.
ncclResult_t GatherMuch(bootstrap *joined, int rank, int count) {
  constexpr size_t kEach = MEETING_MAX_GATHER_BYTES / sizeof rank;
  std::vector<int> mine(kEach, rank);
  std::vector<int> all(kEach * count);
  TRY(bootstrap_gather(joined, mine.data(), all.data(), MEETING_MAX_GATHER_BYTES));
  size_t right = 0;
  while (right < all.size() && all[right] == static_cast<int>(right / kEach)) right++;
  EXPECT_EQ(right, all.size());
  return ncclSuccess;
}

// Of the descriptors that this process has connected to `meeting`.
uint64_t BytesReceivedFrom(const address &meeting) {
  uint64_t bytes = 0;
  for (const auto &entry : std::filesystem::directory_iterator("/proc/self/fd")) {
    int fd = std::stoi(entry.path().filename());
    address far = socket_far_end(fd);
    tcp_info info = {};
    socklen_t length = sizeof info;
    if (address_equals(&far, &meeting)) getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &length);
    bytes += info.tcpi_bytes_received;
  }
  return bytes;
}

TEST_F(Bootstrap, MeetingPointSendsALargeGatherOnlyOnce) {
  for (int count : {17, 22, 200}) {
    ncclUniqueId id = NewId();
    std::atomic<int> gathered = 0;
    auto body = [&](int rank) {
      bootstrap *joined;
      ncclResult_t result = bootstrap_join(&joined, &id, rank, count, &plain, nullptr);
      if (!result) result = GatherMuch(joined, rank, count);
      if (++gathered == count) {
        uint64_t each = BytesReceivedFrom(AddressOf(Unpack(id))) / count;
        EXPECT_GE(each, MEETING_MAX_GATHER_BYTES);
        EXPECT_LT(each, 2 * MEETING_MAX_GATHER_BYTES);
      }
      return Outcome{bootstrap_finish(joined, result), ""};
    };
    ExpectAll(OnThreads(count, body), ncclSuccess);
  }
}

// Rank 1 takes its children's calls, and never passes anything on.
TEST_F(Bootstrap, RankThatHoldsUpALargeGatherIsNamed) {
  constexpr int kRanks = 30;
  settings impatient = Read("LOCKSTEP_TIMEOUT", "1");
  ncclUniqueId id = NewId();
  auto body = [&](int rank) {
    if (rank != 1) {
      bootstrap *joined;
      ncclResult_t result = bootstrap_join(&joined, &id, rank, kRanks, &impatient, nullptr);
      if (!result) result = GatherMuch(joined, rank, kRanks);
      result = bootstrap_finish(joined, result);
      return Outcome{result, error_text()};
    }
    visit own;
    Arrive(&own, id, rank, kRanks, plain);
    meeting_rumour rumour = {own.network.contact, {}};
    for (size_t at = 0; at < sizeof rumour.data; at += sizeof rank)
      memcpy(rumour.data + at, &rank, sizeof rank);
    gate *unattended;
    EXPECT_EQ(gate_open(&unattended, &rumour.contact, {}, &own.id.token), ncclSuccess);
    meeting_send(own.fd, MEETING_RUMOUR, &rumour, sizeof rumour);
    EXPECT_EQ(visit_await(&own, MEETING_RUMOUR, &rumour, sizeof rumour.contact), ncclSuccess);
    Outcome outcome = {visit_await(&own, MEETING_FINISH, nullptr, 0), error_text()};
    gate_close(unattended);
    visit_end(&own);
    return outcome;
  };
  ExpectAll(OnThreads(kRanks, body), ncclRemoteError, {"timed out waiting for rank 1 (host"});
}

// The expected bytes are those that `openssl mac SIPHASH` gives.
TEST(Proof, SealIsSipHash) {
  token key = {{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15}};
  token expected = {{0x9b, 0x92, 0x1a, 0xb9, 0xe3, 0xfd, 0xce, 0x8f, 0xa9, 0xe5, 0xa6, 0x96, 0x67,
                     0x30, 0x69, 0x1e}};
  uint64_t words[2];
  memcpy(words, "abcdefghijklmnop", sizeof words);
  token seal = token_seal(&key, words, 2);
  EXPECT_TRUE(token_equals(&seal, &expected));
}

TEST(Proof, HoldsOnlyAsMadeAndWhereItWasMeant) {
  token job = {{1}};
  token meant = token_derive(&job, TOKEN_FOR_RANK, 0);
  token neighbour = token_derive(&job, TOKEN_FOR_RANK, 1);
  address here;
  address elsewhere;
  ASSERT_EQ(address_parse(&here, "127.0.0.1:1", AF_UNSPEC), ncclSuccess);
  ASSERT_EQ(address_parse(&elsewhere, "127.0.0.2:1", AF_UNSPEC), ncclSuccess);
  for (proof_kind kind : {PROOF_PASS, PROOF_ROVING_PASS, PROOF_QUESTION}) {
    proof made;
    ASSERT_EQ(proof_make(&made, kind, 7, &meant, &here), ncclSuccess);
    EXPECT_TRUE(proof_holds(&made, &meant, &here));
    EXPECT_FALSE(proof_holds(&made, &neighbour, &here));
    EXPECT_EQ(proof_holds(&made, &meant, &elsewhere), kind == PROOF_ROVING_PASS);
    for (size_t byte = 0; byte < sizeof made; byte++) {
      proof changed = made;
      reinterpret_cast<uint8_t *>(&changed)[byte] ^= 2;
      EXPECT_FALSE(proof_holds(&changed, &meant, &here)) << byte;
    }
  }
}

TEST(Contact, KeepsWhatFitsAndReadsJunkWithinBounds) {
  address addresses[CONTACT_MAX_ADDRESSES];
  for (auto [text, room] : {std::pair{"127.0.0.1:9", 8}, {"[::1]:9", 5}, {"[fe80::1%1]:9", 4}}) {
    address one;
    ASSERT_EQ(address_parse(&one, text, AF_UNSPEC), ncclSuccess);
    contact full = contact_of(&one);
    while (contact_add(&full, &one)) continue;
    ASSERT_EQ(contact_list(&full, addresses), room);
    EXPECT_TRUE(address_equals(&addresses[room - 1], &one));
  }
  for (auto [byte, count] : {std::pair{0, 0}, {1, 8}, {2, 5}, {3, 4}, {4, 3}, {5, 0}, {255, 0}}) {
    contact junk;
    memset(&junk, byte, sizeof junk);
    EXPECT_EQ(contact_list(&junk, addresses), count);
  }
}

TEST_F(Bootstrap, BadIdsAreNamed) {
  ncclUniqueId id = {};
  ExpectAll({Init(id, 0, 1, plain)}, ncclInvalidArgument, {"zeros"});
  id.internal[0] = 1;
  ExpectAll({Init(id, 0, 1, plain)}, ncclInvalidArgument, {"another library"});
  id = NewId();
  ExpectAll({Init(id, 0, 1, plain)}, ncclSuccess);
  ExpectAll({Init(id, 0, 1, plain)}, ncclRemoteError, {"already been used"});
}

TEST_F(Bootstrap, StrangersDoNoHarm) {
  ncclUniqueId id = NewId();
  unique_id unpacked = Unpack(id);
  address meeting = AddressOf(unpacked);
  std::string junk(100, '\xff');
  std::vector<int> strangers(300);
  for (size_t i = 0; i < strangers.size(); i++) {
    strangers[i] = socket(AF_INET, SOCK_STREAM, 0);
    ASSERT_EQ(connect(strangers[i], &meeting.any, sizeof meeting.v4), 0);
    const size_t lengths[] = {0, 1, junk.size()};
    send(strangers[i], junk.data(), lengths[i % 3], MSG_NOSIGNAL);
  }
  int confused = Dial(id);
  meeting_send(confused, MEETING_GREETING, junk.data(), junk.size());
  ExpectAll(InitAll(id, 4), ncclSuccess);
  descriptor_close(&confused);
  for (int fd : strangers) close(fd);
}

TEST_F(Bootstrap, RequestOverTheLimitIsRefusedUnread) {
  ncclUniqueId id = NewId();
  int fd = Dial(id);
  meeting_header header = {MEETING_GREETING, MEETING_MAX_REQUEST_BYTES + 1};
  ASSERT_EQ(socket_send(fd, &header, sizeof header, -1, kEndless), ncclSuccess);
  EXPECT_EQ(socket_receive(fd, &header, 1, nullptr, kEndless), ncclRemoteError);
  descriptor_close(&fd);
  ExpectAll(InitAll(id, 2), ncclSuccess);
}

TEST_F(Bootstrap, FixedAddressServesOneCommunicatorAfterAnother) {
  ncclUniqueId id = FixedId();
  settings odd = Read("NCCL_PROTO", "LL");
  auto body = [&](int rank) {
    EXPECT_EQ(Init(id, rank, 5, rank == 2 ? odd : plain).result, ncclInvalidUsage);
    Outcome outcome = {ncclSuccess, ""};
    for (int i = 0; i < 50 && outcome.result == ncclSuccess; i++)
      outcome = Init(id, rank, 4, plain);
    return outcome;
  };
  ExpectAll(OnThreads(4, body), ncclSuccess);
}

TEST_F(Bootstrap, SecondRankZeroIsADuplicate) {
  ncclUniqueId id = FixedId();
  ExpectAll(OnThreads(2, [&](int) { return Init(id, 0, 2, plain); }), ncclInvalidUsage,
            {"rank 0 is claimed twice"});
  ExpectAll({Init(id, 1, 2, plain)}, ncclInvalidUsage, {"rank 0 is claimed twice"});
}

TEST_F(Bootstrap, RankThatFailsWithItsWelcomeUnreadGetsItsOwnCause) {
  unique_id id = Unpack(NewId());
  visit last;
  visit_prepare(&last, &id, 0, 1, NEVER, {-1, nullptr, nullptr});
  ASSERT_EQ(visit_greet(&last, &plain), ncclSuccess);
  ASSERT_EQ(socket_wait(last.fd, POLLIN, kEndless), ncclSuccess);
  cause own = {ncclSystemError, "out of descriptors"};
  EXPECT_EQ(visit_report(&last, &own), ncclSystemError);
  EXPECT_STREQ(error_text(), own.text);
  visit_end(&last);
}

TEST_F(Bootstrap, RunningOutOfDescriptorsNamesTheLimit) {
  rlimit usual;
  getrlimit(RLIMIT_NOFILE, &usual);
  for (int room : {1, 2, 5}) {
    ncclUniqueId id = NewId();
    rlimit low = {static_cast<rlim_t>(CountDescriptors() - 1 + room), usual.rlim_max};
    setrlimit(RLIMIT_NOFILE, &low);
    std::vector<Outcome> outcomes = InitAll(id, 8);
    setrlimit(RLIMIT_NOFILE, &usual);
    for (const Outcome &outcome : outcomes) EXPECT_NE(outcome.result, ncclSuccess);
    auto names_limit = [](const Outcome &outcome) {
      return outcome.text.find("ulimit -n") != std::string::npos;
    };
    EXPECT_TRUE(std::any_of(outcomes.begin(), outcomes.end(), names_limit));
  }
}

}  // namespace
