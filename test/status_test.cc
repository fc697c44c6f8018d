// `lockstep status` on running jobs and on saved reports, and `lockstep trace`. Other tests' jobs
// may be running, so each of these names its own by --pid, or has a network namespace to itself.
#include <glob.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <csignal>
#include <cstring>

#include "support/container.h"
#include "support/polling.h"
#include "support/post.h"
#include "support/route.h"
#include "support/verdict.h"

namespace {

using Words = std::vector<std::string>;

Outcome lockstep(Words arguments) {
  arguments.insert(arguments.begin(), build_path("bin/lockstep"));
  return run_program(arguments);
}

Outcome own_status(const Words &flags = {}) {
  return lockstep(Words{"status", "--long=1", "--pid", std::to_string(getpid())} + flags);
}

// Waits take a while to grow long, and on a crowded machine a rank may miss its turn to answer.
Outcome await_output(const std::function<Outcome()> &command, const std::string &headline,
                     const Phrases &phrases) {
  Outcome outcome{};
  auto leads = [&] {
    return matches(outcome.output.substr(0, outcome.output.find('\n')), headline);
  };
  eventually(
      [&] {
        sleep_seconds(0.25);
        outcome = command();
        return leads() && mentions(outcome.output, phrases);
      },
      40);
  EXPECT_TRUE(leads()) << outcome.output;
  EXPECT_TRUE(mentions(outcome.output, phrases));
  return outcome;
}

void await_trouble(const std::string &headline, const Phrases &phrases, const Words &flags = {}) {
  EXPECT_EQ(await_output([&] { return own_status(flags); }, headline, phrases).status, 1);
}

void expect_outcome(const Outcome &outcome, int status, const Phrases &phrases) {
  EXPECT_TRUE(mentions(outcome.output, phrases));
  EXPECT_EQ(outcome.status, status) << outcome.output;
}

Words files_like(const std::string &pattern) {
  glob_t found{};
  glob(pattern.c_str(), 0, nullptr, &found);
  Words files(found.gl_pathv, found.gl_pathv + found.gl_pathc);
  globfree(&found);
  return files;
}

mode_t mode_of(const std::string &path) {
  struct stat facts{};
  EXPECT_EQ(stat(path.c_str(), &facts), 0) << path;
  return facts.st_mode & 0777;
}

// A job's ranks have an XDG_STATE_HOME of their own.
std::string scratch(const std::string &name) {
  const char *folder = getenv("XDG_STATE_HOME");
  return std::string(folder != nullptr ? folder : "") + "/" + name;
}

// A communicator of `lower` and the next rank, as its ranks 0 and 1.
void join_pair(Rank &rank, Comms &comms, int lower, const char *name) {
  ncclUniqueId id = rank.fresh_id();
  int place = rank.number() - lower;
  if (place != 0 && place != 1) return;
  ncclConfig_t config = config_named(name);
  ncclComm_t handle = nullptr;
  EXPECT_OK(ncclCommInitRankConfig(&handle, 2, id, place, &config));
  comms.emplace_back(rank.device(), handle, 2, place);
}

TEST_ON_BOTH(Status, LateRankIsNamedFromItsOwnHostAndTheJobGoesOn) {
  run_processes(memory, 3, [](Rank &rank) {
    force(rank, Transport::two_hosts);
    rank.configure("NCCL_ALGO", "OneShot");
    ncclConfig_t config = config_named("d\"p\\ \033[2J\xff\n\xc3\xa9");
    Comm comm(rank, &config);
    check(comm, {77, ncclInt8});
    check_ring(comm, 100);
    Call call(comm, {1000});
    rank.barrier();
    if (rank.is_last()) {
      Phrases story = {"communicator \"d\"p\\ ?[2J??\xc3\xa9\"",
                       "for rank 2 in call 2, AllReduce count=1000 float32 sum",
                       "waiting in call 2",
                       "call 1, AllReduce count=77 int8 sum, finished",
                       "Send count=100 uint8, 100 bytes to rank 0, in a group of 2",
                       "these calls 77 B out, 77 B in",
                       "messages 100 B out, 0 B in",
                       "ever",
                       "py-spy dump --pid " + std::to_string(getpid())};
      await_trouble("^rank 2 \\(host .*\\) is late on", story);
      auto through_json = [] {
        write_file(scratch("now.json"), own_status({"--json"}).output);
        return lockstep({"status", "--long=1", scratch("now.json")});
      };
      await_output(through_json, "^rank 2 .* is late", story);
      EXPECT_TRUE(mentions(read_file(scratch("now.json")), {"\"kind\": \"late\"", "waited_ms"}));
    }
    EXPECT_OK(call.issue());
    call.expect_exact();
    if (rank.number() == 0) {
      EXPECT_EQ(await_output([] { return own_status(); }, "^no rank is in a call", {}).status, 0);
    }
    rank.barrier();
    EXPECT_EQ(files_like(scratch("lockstep/*Z-[af]*")), Words{});
  });
}

// The first rank's process shares no communicator with the last three.
TEST(HostStatus, WaitsLeadThroughCommunicatorsToAStoppedRank) {
  Noticeboard board;
  run_processes(Memory::host, 5, [&](Rank &rank) {
    force(rank, Transport::socket);
    board.sign_in(rank);
    Comms comms;
    const char *names[] = {"a", "b", "c", "d"};
    for (int lower = 0; lower < 4; lower++) join_pair(rank, comms, lower, names[lower]);
    rank.barrier();
    if (rank.is_last()) raise(SIGSTOP);
    if (rank.number() == 0) {
      board.await_stopped(4);
      await_trouble("^rank 1 \\(host .*, pid " + std::to_string(board.pid(4)) +
                        "\\) on communicator \"d\" does not answer",
                    {"has waited", "stopped", "communicator \"b\"", "communicator \"c\""},
                    {"--timeout=1"});
      expect_outcome(lockstep({"status", "--timeout=1", "--pid", std::to_string(board.pid(4))}), 1,
                     {"pid " + std::to_string(board.pid(4)), "does not answer"});
      board.resume(4);
    }
    for (auto comm = comms.rbegin(); comm != comms.rend(); ++comm) check(*comm, {10});
  });
}

// A second thread could end it, so the library lets it stand.
TEST(HostStatus, CycleIsNamed) {
  run_processes(Memory::host, 2, [](Rank &rank) {
    Comms comms;
    Calls calls;
    for (const char *name : {"left", "right"}) {
      join_pair(rank, comms, 0, name);
      calls.emplace_back(comms.back(), Shape{10});
    }
    std::thread other([&] {
      if (rank.number() == 0) {
        await_trouble("^ranks wait for each other in a cycle",
                      {"\"left\" has waited", "\"right\" has waited"});
        rank.post();
      }
      rank.await(1);
      EXPECT_OK(calls[1 - rank.number()].issue());
    });
    EXPECT_OK(calls[rank.number()].issue());
    other.join();
    expect_all_exact(calls);
  });
}

TEST(HostStatus, JobsAreFoundInInitAndAfterAndNotOnceTheyHaveEnded) {
  auto isolate = [] {
    become_root_of_namespaces();
    enter_network();
    ip("link set lo up");
  };
  SKIP_IF_REFUSED(isolate);
  run_alone(Memory::host, [&](Rank &) {
    isolate();
    run_processes(Memory::host, 3, [](Rank &rank) {
      auto status = [] { return lockstep({"status", "--long=1"}); };
      ncclUniqueId id = rank.fresh_id();
      if (rank.is_last()) await_output(status, "has been in init", {"in this init: rank 2"});
      Comm comm(rank.device(), id, rank.size(), rank.number());
      rank.barrier();
      if (rank.is_last()) await_output(status, "none has made one", {named(0), named(1), named(2)});
      rank.barrier();
      comm.destroy();
      rank.barrier();
      if (rank.is_last()) expect_outcome(status(), 3, {"no process of yours"});
    });
  });
}

std::string ask_desk(pid_t pid, const std::string &request) {
  char prefix[32];
  snprintf(prefix, sizeof prefix, "@lockstep?%08x", pid);
  std::string sockets = read_file("/proc/net/unix");
  std::string name = sockets.substr(sockets.find(prefix) + 1, 25);
  sockaddr_un address{AF_UNIX, {}};
  memcpy(address.sun_path + 1, name.data(), name.size());
  int fd = socket(AF_UNIX, SOCK_STREAM, 0);
  auto length = static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + 1 + name.size());
  EXPECT_EQ(connect(fd, reinterpret_cast<sockaddr *>(&address), length), 0);
  send(fd, request.data(), request.size(), MSG_NOSIGNAL);
  char answer[64] = "";
  recv(fd, answer, sizeof answer - 1, 0);
  close(fd);
  return answer;
}

constexpr uid_t kOtherUser = 54321;

void become_other() {
  if (setuid(kOtherUser) != 0) throw std::runtime_error("another user's id");
}

TEST(HostStatus, OtherUsersAndJunkGetNoAnswer) {
  SKIP_IF_REFUSED(become_other);
  Noticeboard board;
  run_processes(Memory::host, 2, [&](Rank &rank) {
    board.sign_in(rank);
    Comms comms;
    if (rank.number() == 0) {
      ncclUniqueId id;
      EXPECT_OK(ncclGetUniqueId(&id));
      comms.emplace_back(rank.device(), id, 1, 0);
    }
    rank.barrier();
    if (rank.is_last()) {
      const std::string request = "LSS1" + std::string(140, '\0');
      EXPECT_EQ(ask_desk(board.pid(0), "LSS1" + std::string(140, '\xff')), "");
      EXPECT_EQ(ask_desk(board.pid(0), std::string(5000, 'x')), "");
      EXPECT_TRUE(mentions(ask_desk(board.pid(0), request), {"lockstep_status"}));
      become_other();
      EXPECT_EQ(ask_desk(board.pid(0), request), "");
    }
    rank.barrier();
  });
}

Outcome await_report(const std::string &headline, const Phrases &phrases) {
  return await_output([] { return lockstep({"status", scratch("lockstep")}); }, headline, phrases);
}

TEST_ON_BOTH(SavedStatus, FaultLeavesPrivateFilesAndOldOnesGo) {
  run_processes(memory, 2, [](Rank &rank) {
    const std::string folder = scratch("lockstep");
    if (rank.number() == 0) {
      ASSERT_EQ(mkdir(folder.c_str(), 0700), 0);
      write_file(folder + "/2001-01-01T000000Z-notes.txt", "");
      for (int i = 1000; i < 2010; i++)
        write_file(folder + "/2002-01-01T000000Z-" + std::to_string(i) + ".lockstep.json", "");
    }
    rank.barrier();
    expect_disagreement(rank, {1000}, {999}, {});
    rank.barrier();
    if (rank.is_last()) return rank.await(1);
    const Phrases both_failed = {"failed in call 2, AllReduce count=1000",
                                 "failed in call 2, AllReduce count=999"};
    EXPECT_EQ(await_report("^ranks disagree about call 2", both_failed).status, 1);
    EXPECT_TRUE(eventually([&] { return files_like(folder + "/*.json").size() == 1000; }));
    Words reports = files_like(folder + "/*-fault-*");
    ASSERT_EQ(reports.size(), 2U);
    EXPECT_EQ(mode_of(reports[0]), 0600U);
    EXPECT_EQ(files_like(folder + "/*.txt").size(), 1U);
    EXPECT_EQ(occurrences(lockstep({"status", "--saved"}).output, "ranks disagree"), 1);
    rank.post();
  });
}

// As PyTorch does at its own timeout, and then at any shutdown.
TEST_ON_BOTH(SavedStatus, AbortInALongWaitNamesTheLateRankAndOtherAbortsSaveNothing) {
  run_processes(memory, 2, [](Rank &rank) {
    Comm idle(rank);
    check(idle, {10});
    rank.barrier();
    idle.abort();
    Comm comm(rank);
    check(comm, {77});
    EXPECT_EQ(files_like(scratch("*")), Words{});
    rank.barrier();
    if (rank.is_last()) return rank.await(1);
    HangingCall call(comm);
    await_trouble("is late", {});
    comm.abort();
    call.expect_released();
    await_report("^rank 1 .* is late", {"Saved at", "aborted after a wait", "count=77"});
    EXPECT_EQ(mode_of(scratch("lockstep")), 0700U);
    rank.post();
  });
}

TEST(HostSavedStatus, SettingTurnsThemOffOrNamesAFolder) {
  run_processes(Memory::host, 2, [](Rank &rank) {
    set_env("HOME", scratch("home"));
    set_env("LOCKSTEP_REPORTS", rank.is_last() ? "Off" : "~/my reports");
    expect_disagreement(rank, {1000}, {999}, {});
    rank.barrier();
    EXPECT_TRUE(eventually([] { return files_like(scratch("home/my reports/*")).size() == 1; }));
    EXPECT_EQ(files_like(scratch("*")), Words{scratch("home")});
    if (rank.is_last()) return;
    await_output([] { return lockstep({"status", scratch("home/my reports")}); }, "^ranks disagree",
                 {"unknown"});
  });
}

TEST(HostSavedStatus, OtherUsersFoldersAndFilesAreLeftAlone) {
  SKIP_IF_REFUSED(become_other);
  run_processes(Memory::host, 2, [](Rank &rank) {
    const std::string mine = scratch("mine"), theirs = scratch("theirs");
    if (rank.is_last()) {
      EXPECT_EQ(mkdir(theirs.c_str(), 0700), 0);
      EXPECT_EQ(chown(theirs.c_str(), kOtherUser, kOtherUser), 0);
    }
    set_env("XDG_STATE_HOME", rank.is_last() ? theirs : mine);
    expect_disagreement(rank, {1000}, {999}, {});
    rank.barrier();
    if (rank.is_last()) return;
    const std::string folder = mine + "/lockstep";
    await_output([&] { return lockstep({"status", folder}); }, "^ranks disagree", {});
    EXPECT_EQ(files_like(theirs + "/*"), Words{});
    EXPECT_EQ(chown(files_like(folder + "/*").at(0).c_str(), kOtherUser, kOtherUser), 0);
    expect_outcome(lockstep({"status", folder}), 3, {"there is no report"});
  });
}

// Files of the first format, which every later release must open. Never change them.
std::string stored(const std::string &name) {
  return build_path("share/stored/" + name);
}

TEST(HostSavedStatus, FirstFormatOpensAndOtherFilesAreRefusedByName) {
  run_alone(Memory::host, [](Rank &) {
    const std::string first = files_like(stored("report-1/*")).at(0);
    expect_outcome(lockstep({"status", first}), 1,
                   {"rank 1 (host node8, pid 502) is late on communicator \"dp\"",
                    "has waited 10 min 0 s for rank 1 in call 7", "its GPU is held up"});
    expect_outcome(lockstep({"status", scratch("none")}), 3, {"No such file"});
    const std::string format = "{\"lockstep_status\":";
    for (const auto &[text, cause] :
         {std::pair<std::string, std::string>{"", "not a whole report"},
          {read_file(first).substr(0, 300), "not a whole report"},
          {format + "2}", "a later release"},
          {format + R"(1,"jobs":[{"communicators":[{"size":1,"ranks":[{"rank":1}]}]}]})",
           "damaged"}}) {
      write_file(scratch("bad"), text);
      expect_outcome(lockstep({"status", scratch("bad")}), 3, {scratch("bad"), cause});
    }
  });
}

// Rank 0 has waited 9 s for the others. Rank 2 has died, and rank 1 is rank 3 of a larger job.
Outcome status_with(const std::string &job, const std::string &link, const std::string &rank_1) {
  write_file(scratch("made"), R"({"lockstep_status":1,"jobs":[{)" + job + R"("communicators":[
    {"id":"a","size":3,"ranks":[
      {"rank":0,"process":"p","state":"waiting","recent":[{"number":7}],"links":[)" +
                                  link + R"(
        {"rank":1,"use":"collectives","waited_ms":9000}]},
      {"rank":1,"process":"q","host":"h","pid":5,)" +
                                  rank_1 + R"("state":"idle"}]},
    {"id":"b","size":4,"ranks":[{"rank":3,"process":"q","host":"h","pid":5,"state":"idle"}]}]}]})");
  return lockstep({"status", scratch("made")});
}

TEST(HostSavedStatus, VerdictWeighsDeathsLinksAndLateRanks) {
  run_alone(Memory::host, [](Rank &) {
    const std::string dead = R"({"rank":2,"waited_ms":9000,"departure":"died"},)";
    expect_outcome(status_with("", "", ""), 1, {"is late", "It is rank 3 of 4"});
    expect_outcome(status_with("", dead, ""), 1, {"rank 2 on communicator a died"});
    expect_outcome(status_with(R"("reason":"fault","event":"a loss",)", dead, ""), 1,
                   {"a loss\nBefore that: rank 1 (host h, pid 5) is late"});
    expect_outcome(status_with("", "", R"("recent":[{"number":7,"finished":true}],)"), 1,
                   {"seems to have stalled", "has finished that call"});
  });
}

TEST_ON_BOTH(Trace, HasCallsAndReplaysAndNamesTheLateRank) {
  constexpr int kRounds = 4;
  run_processes(memory, 3, [](Rank &rank) {
    const std::string folder = scratch("my traces/run");
    rank.configure("LOCKSTEP_TRACE", folder);
    Comm comm(rank);
    check_ring(comm, 100);
    Call call(comm, {1000});
    std::function<void()> replay = comm.device().capture([&] { EXPECT_OK(call.issue()); });
    for (int round = 0; round < 2 * kRounds; round++) {
      rank.barrier();
      if (rank.number() == 1) sleep_seconds(0.15);
      if (round < kRounds) {
        replay();
      } else {
        EXPECT_OK(call.issue());
      }
      comm.finish();
    }
    comm.destroy();
    rank.barrier();
    if (rank.number() != 0) return;
    EXPECT_EQ(symlink("elsewhere", (folder + "/timeline.json").c_str()), 0);
    Outcome outcome = lockstep({"trace", folder, "--late=50000"});
    expect_outcome(outcome, 0, {"of 8 collectives", "27 calls of 3 ranks"});
    EXPECT_TRUE(matches(lines_of(outcome.output).at(0), "^rank 1 .* is late most often"));
    std::string timeline = read_file(folder + "/timeline.json");
    EXPECT_EQ(occurrences(timeline, "AllReduce count=1000 float32 sum"), 3 * 2 * kRounds);
    EXPECT_EQ(occurrences(timeline, "unfinished"), 0);
    EXPECT_TRUE(files_like(folder + "/elsewhere").empty());
    EXPECT_EQ(mode_of(folder + "/timeline.json"), 0600U);
    EXPECT_EQ(mode_of(files_like(folder + "/*.trace").at(0)), 0600U);
  });
}

// The second host's clock is 5 s ahead, its rank is late by 20 ms, and it was killed in mid-line.
TEST(HostTrace, FirstFormatOpensAndClocksAreAligned) {
  run_alone(Memory::host, [](Rank &) {
    expect_outcome(lockstep({"trace", stored("trace-1"), "-o", scratch("out")}), 0,
                   {"rank 1 (host node8, pid 502) of communicator \"dp\" is late most often",
                    "for 2 of 3 collectives", "40 ms", "5 more calls"});
    EXPECT_TRUE(mentions(read_file(scratch("out")), {"AllReduce (late)", "(unfinished)"}));
    expect_outcome(lockstep({"trace", scratch("")}), 3, {"no trace"});
    write_file(scratch("a.trace"), "junk\n");
    expect_outcome(lockstep({"trace", scratch("")}), 3, {"a.trace", "line 1"});
  });
}

TEST(HostTrace, SwitchOrUnusableFolderFailsInit) {
  run_processes(Memory::host, 2, [](Rank &rank) {
    rank.configure("LOCKSTEP_TRACE", "1");
    expect_init_failure(rank, rank.fresh_id(), ncclInvalidUsage, {"LOCKSTEP_TRACE=1", "path"}, 30);
    rank.configure("LOCKSTEP_TRACE", "/dev/null/traces");
    expect_init_failure(rank, rank.fresh_id(), ncclSystemError,
                        {"LOCKSTEP_TRACE", "/dev/null/traces"}, 30);
  });
}

}  // namespace
