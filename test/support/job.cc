#include "support/job.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <thread>

#include "support/spread.h"

constexpr int kMaxRanks = 256;

struct Board {
  pthread_barrier_t barrier;
  ncclUniqueId id;
  std::atomic<int> posts;
  uint64_t values[kMaxRanks];
  bool dies_on_purpose[kMaxRanks];
};

namespace {

// A rank that went on after a failure would leave its peers waiting until the deadline.
class ExitOnFailure : public testing::EmptyTestEventListener {
  void OnTestPartResult(const testing::TestPartResult &result) override {
    if (result.failed()) _exit(1);
  }
};

class Job {
 public:
  Job(Memory memory, int size) : memory_(memory), size_(size) {
    void *shared =
        mmap(nullptr, sizeof(Board), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (size > kMaxRanks || shared == MAP_FAILED || mkdtemp(folder_.data()) == nullptr) {
      throw std::runtime_error("could not set up a job");
    }
    board_ = new (shared) Board{};
    pthread_barrierattr_t attributes;
    pthread_barrierattr_init(&attributes);
    pthread_barrierattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    pthread_barrier_init(&board_->barrier, &attributes, size);
  }
  Job(const Job &) = delete;
  Job &operator=(const Job &) = delete;

  ~Job() {
    for (size_t i = 0; i < children_.size(); i++) {
      if (children_[i] != 0) reap(i);
    }
    remove_tree(folder_);
    munmap(board_, sizeof(Board));
  }

  void start_process(const std::function<void()> &work) {
    (void)fflush(nullptr);
    pid_t child = fork();
    if (child < 0) throw std::runtime_error("could not fork a rank");
    if (child == 0) {
      enter_child();
      work();
      exit(0);
    }
    setpgid(child, child);
    children_.push_back(child);
  }

  // In a child, `children_` holds only the elder siblings, so its size numbers this process.
  void run_rank(int number, bool is_thread, const RankBody &body) {
    SCOPED_TRACE("rank " + std::to_string(number) + " of " + std::to_string(size_));
    try {
      Rank rank(*board_, files(children_.size()), memory_, number, size_, is_thread);
      if (!is_thread) spread_enter(rank);
      body(rank);
    } catch (const std::exception &error) {
      ADD_FAILURE() << error.what();
    }
  }

  void wait() {
    std::string trouble;
    auto all_ended = [&] { return collect(trouble); };
    if (!eventually([&] { return all_ended() || !trouble.empty(); }, job_deadline(memory_))) {
      trouble = "the job passed its deadline\n";
    }
    if (trouble.empty()) return;
    eventually(all_ended, 0.3);  // lets the other ranks say what they saw
    for (size_t i = 0; i < children_.size(); i++) {
      std::string process = "process " + std::to_string(i);
      std::string errors = read_file(files(i) + ".err");
      if (children_[i] != 0) trouble += process + " is still running\n";
      if (!errors.empty()) trouble.append(process).append(" wrote to stderr:\n").append(errors);
    }
    ADD_FAILURE() << trouble;
  }

 private:
  std::string files(size_t process) const { return folder_ + "/" + std::to_string(process); }

  void enter_child() {
    setpgid(0, 0);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    int errors = open((files(children_.size()) + ".err").c_str(), O_WRONLY | O_CREAT, 0600);
    if (errors < 0 || dup2(errors, STDERR_FILENO) < 0) _exit(1);
    close(errors);
    testing::UnitTest::GetInstance()->listeners().Append(new ExitOnFailure);
    if (memory_ == Memory::host) set_env("LOCKSTEP_DEVICE", "host");
    set_env("XDG_STATE_HOME", folder_ + "/state");  // for saved reports, and for the test's files
    mkdir((folder_ + "/state").c_str(), 0700);
  }

  // The group holds the programs that the rank started. Its id is ours until the rank is reaped.
  int reap(size_t process) {
    int status = 0;
    kill(-children_[process], SIGKILL);
    waitpid(children_[process], &status, 0);
    children_[process] = 0;
    return status;
  }

  // Reaps the children that have ended, and says whether that is all of them.
  bool collect(std::string &trouble) {
    for (size_t i = 0; i < children_.size(); i++) {
      if (children_[i] == 0) continue;
      siginfo_t info{};
      waitid(P_PID, children_[i], &info, WEXITED | WNOHANG | WNOWAIT);
      if (info.si_pid == 0) continue;
      int status = reap(i);
      if (status == 0 || board_->dies_on_purpose[i]) continue;
      trouble += "process " + std::to_string(i) + " ended: ";
      trouble += WIFEXITED(status) ? "failure" : strsignal(WTERMSIG(status));
      trouble += "\n";
    }
    return std::all_of(children_.begin(), children_.end(), [](pid_t child) { return child == 0; });
  }

  Memory memory_;
  int size_;
  std::string folder_ = testing::TempDir() + "lockstep-test-XXXXXX";
  Board *board_;
  std::vector<pid_t> children_;  // zero once reaped
};

}  // namespace

Rank::Rank(Board &board, std::string files, Memory memory, int number, int size, bool is_thread)
    : board_(board),
      files_(std::move(files)),
      memory_(memory),
      number_(number),
      size_(size),
      is_thread_(is_thread) {}

Device &Rank::device(const DeviceOptions &options) {
  if (!device_) device_ = open_device(memory_, number_, options);
  return *device_;
}

void Rank::use_host_memory() {
  memory_ = Memory::host;
  set_env("LOCKSTEP_DEVICE", "host");
}

void Rank::barrier() {
  pthread_barrier_wait(&board_.barrier);
}

ncclUniqueId Rank::fresh_id() {
  device();  // so that no rank's init includes a peer's CUDA start-up
  if (number_ == 0) {
    EXPECT_OK(ncclGetUniqueId(&board_.id));
  }
  barrier();
  ncclUniqueId id = board_.id;
  barrier();
  return id;
}

bool Rank::all_hold(uint64_t value) {
  board_.values[number_] = value;
  barrier();
  bool same = std::count(board_.values, board_.values + size_, value) == size_;
  barrier();
  return same;
}

// Threads share one environment, which may change only while none of them is reading it.
void Rank::configure(const std::string &variable, const std::string &value) {
  if (is_thread_) barrier();
  if (!is_thread_ || number_ == 0) set_env(variable, value);
  if (is_thread_) barrier();
}

void Rank::post() {
  board_.posts++;
}

int Rank::posts() const {
  return board_.posts;
}

void Rank::await(int count) const {
  while (posts() < count) sleep_seconds(0.001);
}

void Rank::die() {
  board_.dies_on_purpose[number_] = true;
  (void)raise(SIGKILL);
  abort();
}

void Rank::start_log(const std::string &subsystems) {
  configure("NCCL_DEBUG", "INFO");
  configure("NCCL_DEBUG_SUBSYS", subsystems);
  configure("NCCL_DEBUG_FILE", files_ + ".log");
}

std::string Rank::take(const char *suffix, size_t &taken) {
  std::string text = read_file(files_ + suffix).substr(taken);
  taken += text.size();
  return text;
}

// With fewer hardware queues, one rank's kernel may be queued behind the peer that waits for it.
// MPS has few to share out, so only a process that holds all ranks asks for them.
static void ask_for_queues() {
  setenv("CUDA_DEVICE_MAX_CONNECTIONS", "32", 0);
}

void run_processes(Memory memory, int size, const RankBody &body) {
  Job job(memory, size);
  for (int number = 0; number < size; number++) {
    job.start_process([&] {
      if (size == 1) ask_for_queues();
      job.run_rank(number, false, body);
    });
  }
  job.wait();
}

void run_threads(Memory memory, int size, const RankBody &body) {
  Job job(memory, size);
  job.start_process([&] {
    ask_for_queues();
    std::vector<std::thread> threads(size);
    for (int number = 0; number < size; number++) {
      threads[number] = std::thread([&, number] { job.run_rank(number, true, body); });
    }
    for (std::thread &thread : threads) thread.join();
  });
  job.wait();
}

// Without MPS, processes that share a GPU take turns, and every hop costs milliseconds.
double job_deadline(Memory memory) {
  return number_in_env("TEST_DEADLINE", memory == Memory::gpu && !under_mps() ? 900 : 90);
}
