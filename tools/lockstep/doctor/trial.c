#include "doctor/trial.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/settings_table.h"
#include "command.h"

/* A GPU that has no machine code in the build compiles the kernels at its first init. */
enum { GPU_EXTRA_SECONDS = 90, LAST_WORDS_SECONDS = 5, MOST_ERROR_BYTES = 1000 };

/* An empty variable means the default, whatever nccl.conf says. The log tells the transport. */
static const char *const common_variables[] = {
    "LD_PRELOAD=",      "LOCKSTEP_ANNOUNCE=",     "LOCKSTEP_ANNOUNCE_FILE=", "LOCKSTEP_FALLBACK=0",
    "LOCKSTEP_TRACE=",  "NCCL_COMM_BLOCKING=",    "NCCL_COMM_ID=",           "NCCL_DEBUG=INFO",
    "NCCL_DEBUG_FILE=", "NCCL_DEBUG_SUBSYS=INIT", "NCCL_TESTS_MIN_BW="};

int trial_scratch_file(void) {
  int fd = memfd_create("trial", MFD_CLOEXEC);
  /* Above the numbers that a child's descriptors are moved to. */
  int high = fd < 0 ? -1 : fcntl(fd, F_DUPFD_CLOEXEC, TRIAL_RESULTS_FD + 1);
  if (high < 0) command_fail(EXIT_UNABLE, "cannot make a file in memory: %s", strerror(errno));
  close(fd);
  fcntl(high, F_SETFL, O_APPEND);
  return high;
}

char *trial_take_text(int fd) {
  off_t bytes = lseek(fd, 0, SEEK_END);
  char *text = command_allocate(bytes > 0 ? (size_t)bytes + 1 : 1, 1);
  if (bytes > 0) (void)!pread(fd, text, (size_t)bytes, 0);
  close(fd);
  return text;
}

/* Settings that must agree are compared apart, and would only keep the ranks from meeting. */
static void set_variables(const struct trial *trial, int timeout) {
  for (const struct setting *setting = settings_table; setting->type; setting++) {
    for (int i = 0; setting->agreed && i < SETTING_MAX_NAMES && setting->names[i]; i++)
      setenv(setting->names[i], "", 1);
  }
  for (size_t i = 0; i < sizeof common_variables / sizeof *common_variables; i++)
    putenv((char *)common_variables[i]);
  for (int i = 0; i < TRIAL_MOST_VARIABLES; i++) {
    if (trial->variables[i]) putenv((char *)trial->variables[i]);
  }
  putenv(command_format("LOCKSTEP_TIMEOUT=%d", timeout));
  setenv("LOCKSTEP_DEVICE", trial->on_gpu ? "gpu" : "host", 1);
}

[[noreturn]] static void become(const struct trial *trial, int input, int timeout) {
  static const char *const kinds[] = {"survey", "both", "first", "second"};
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  dup2(input, STDIN_FILENO);
  dup2(trial->log, STDOUT_FILENO);
  dup2(trial->errors, STDERR_FILENO);
  dup2(trial->results, TRIAL_RESULTS_FD);
  set_variables(trial, timeout);
  execl("/proc/self/exe", TRIAL_NAME, TRIAL_NAME, kinds[trial->kind],
        trial->on_gpu ? "gpu" : "host", (char *)NULL);
  dprintf(STDERR_FILENO, TRIAL_NAME ": cannot start: %s\n", strerror(errno));
  _exit(EXIT_UNABLE);
}

void trial_start(struct trial *trial) {
  if (trial->on_gpu) trial->timeout += GPU_EXTRA_SECONDS;
  trial->deadline = clock_now() + (trial->timeout + LAST_WORDS_SECONDS) * SECOND;
  trial->log = trial_scratch_file();
  trial->errors = trial_scratch_file();
  trial->results = trial_scratch_file();
  int input = trial_scratch_file();
  (void)!write(input, &trial->id, sizeof trial->id);
  signal(SIGCHLD, SIG_DFL);
  trial->pid = fork();
  if (trial->pid < 0) command_fail(EXIT_UNABLE, "cannot start a process: %s", strerror(errno));
  if (trial->pid == 0) become(trial, input, trial->timeout);
  close(input);
}

static bool await(pid_t pid, int64_t deadline, int *status) {
  while (waitpid(pid, status, WNOHANG) == 0) {
    if (clock_now() > deadline) return false;
    clock_sleep(2 * MILLISECOND);
  }
  return true;
}

/* The benchmark's first complaint. Where a call failed, its second line on are the library's. */
static char *find_complaint(char *errors) {
  static const char prefix[] = TRIAL_NAME ": ";
  char *start =
      strncmp(errors, prefix, strlen(prefix)) == 0 ? errors : strstr(errors, "\n" TRIAL_NAME ": ");
  if (!start) return NULL;
  start = strchr(start, ' ') + 1;
  char *end = strchrnul(start, '\n');
  if (memmem(start, (size_t)(end - start), " failed in libnccl", 18) && end[0] && end[1] > ' ') {
    start = end + 1;
    end = strchrnul(start, '\n');
  }
  while (end[0] && end[1] == ' ') end = strchrnul(end + 1, '\n');
  return command_format(
      "%.*s", end - start < MOST_ERROR_BYTES ? (int)(end - start) : MOST_ERROR_BYTES, start);
}

static char *explain(const struct trial *trial, bool has_ended, int status, char *errors) {
  char *complaint = find_complaint(errors);
  if (complaint) return complaint;
  if (!has_ended) return command_format("it did not finish within %d s", trial->timeout);
  if (WIFSIGNALED(status))
    return command_format("the test's process died: %s", strsignal(WTERMSIG(status)));
  if (WEXITSTATUS(status) == TRIAL_WRONG_DATA) return command_format("data arrived damaged");
  return command_format("the test's process exited with %d: %.300s", WEXITSTATUS(status), errors);
}

/* From "Channel 00/0 : 0[-1] -> 1[-1] via NET/IB/0 on ROUTE". */
static json_t *read_measures(const json_t *results, char *log) {
  char *route = strstr(log, "] via ");
  route = route ? route + strlen("] via ") : log + strlen(log);
  *strchrnul(route, '\n') = '\0';
  const char *via = strsep(&route, " ");
  const json_t *rows = json_object_get(results, "results");
  const json_t *small = json_object_get(json_array_get(rows, 0), "out_of_place");
  const json_t *large = json_object_get(json_array_get(rows, 1), "out_of_place");
  return json_pack("{so so sf sf}", "via", json_text(via), "route",
                   json_text(route ? strchr(route, ' ') + 1 : NULL), "latency_us",
                   json_number_at(small, "time"), "bandwidth_gb_s", json_number_at(large, "busbw"));
}

json_t *trial_finish(struct trial *trial) {
  int status = 0;
  bool has_ended = await(trial->pid, trial->deadline, &status);
  /* A process that is stuck in a driver may not even die. */
  if (!has_ended && kill(trial->pid, SIGKILL) == 0)
    await(trial->pid, clock_now() + SECOND, &status);
  char *log = trial_take_text(trial->log), *errors = trial_take_text(trial->errors);
  char *text = trial_take_text(trial->results);
  json_t *results = json_loads(text, 0, NULL), *outcome;
  if (!has_ended || status != 0) {
    char *error = explain(trial, has_ended, status, errors);
    outcome = json_pack("{so}", "error", json_text(error));
    free(error);
  } else if (trial->kind == TRIAL_SURVEY) {
    outcome = json_incref(results);
  } else {
    outcome = trial->kind == TRIAL_SECOND_RANK ? json_object() : read_measures(results, log);
  }
  json_decref(results);
  free(text);
  free(errors);
  free(log);
  return outcome;
}
