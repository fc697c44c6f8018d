#include "ward.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "command.h"

static sigset_t awaited_signals(void) {
  static const int numbers[] = {SIGCHLD, SIGHUP,  SIGINT,  SIGQUIT,
                                SIGTERM, SIGUSR1, SIGUSR2, SIGALRM};
  sigset_t set;
  sigemptyset(&set);
  for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++) sigaddset(&set, numbers[i]);
  return set;
}

/* The child dies with this process, since SIGKILL cannot be passed on. */
static pid_t fork_dependant(void) {
  pid_t parent = getpid(), child = fork();
  if (child != 0) return child;
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != parent) raise(SIGKILL);
  return 0;
}

/* A signal does not say whether it went to the whole process group or job, and so has reached the
 * ward already. An idle child tells, by dying of it. It is another program, so that
 * `pkill lockstep` misses it. */
static struct {
  pid_t pid;
  int signal;
  int64_t signalled_at;
} witness;

static void start_witness(void) {
  int ready[2];
  if (pipe2(ready, O_CLOEXEC) != 0) return;
  witness.pid = fork_dependant();
  if (witness.pid == 0) {
    sigset_t blocked;
    sigemptyset(&blocked);
    sigaddset(&blocked, SIGQUIT); /* it would leave a core file */
    sigprocmask(SIG_SETMASK, &blocked, NULL);
    execve("/bin/sleep", (char *[]){"sleep", "2000000000", NULL}, (char *[]){NULL});
    _exit(0);
  }
  close(ready[1]);
  (void)!read(ready[0], &(char){0}, 1);
  close(ready[0]);
}

static void hear_witness(int status) {
  witness.pid = 0;
  if (!WIFSIGNALED(status) || WTERMSIG(status) == SIGKILL) return;
  witness.signal = WTERMSIG(status);
  witness.signalled_at = clock_now();
}

/* If a signal was ending it already, its status names that one. */
static void end_witness(void) {
  int status;
  if (witness.pid > 0 && kill(witness.pid, SIGKILL) == 0 && waitpid(witness.pid, &status, 0) > 0)
    hear_witness(status);
}

pid_t ward_start(char **argv) {
  sigset_t awaited = awaited_signals(), before;
  sigprocmask(SIG_BLOCK, &awaited, &before);
  signal(SIGCHLD, SIG_DFL); /* if it were ignored, there would be no status to collect */
  start_witness();
  pid_t ward = fork_dependant();
  if (ward < 0) command_fail(EXIT_UNABLE, "cannot start a process: %s", strerror(errno));
  if (ward > 0) return ward;
  sigprocmask(SIG_SETMASK, &before, NULL);
  execvp(argv[0], argv);
  command_fail(errno == ENOENT ? 127 : 126, "cannot run %s: %s", argv[0], strerror(errno));
}

/* A container's first process inherits orphans, and must collect them too. */
static bool has_ended(pid_t ward, int *status) {
  for (pid_t ended; (ended = waitpid(-1, status, WNOHANG)) > 0;) {
    if (ended == witness.pid) hear_witness(*status);
    if (ended != ward) continue;
    end_witness();
    return true;
  }
  return false;
}

static bool has_reached(pid_t ward, const siginfo_t *sent) {
  /* A scheduler signals a job's processes one by one. */
  clock_sleep(50 * MILLISECOND);
  end_witness();
  start_witness();
  int number = sent->si_signo;
  bool is_key = sent->si_code == SI_KERNEL && (number == SIGINT || number == SIGQUIT);
  bool is_witnessed = witness.signal == number && clock_now() - witness.signalled_at < SECOND;
  witness.signal = 0;
  return is_key || (is_witnessed && getpgid(ward) == getpgrp());
}

bool ward_await(pid_t ward, int64_t deadline, int *status) {
  sigset_t awaited = awaited_signals();
  while (!has_ended(ward, status)) {
    int64_t left = clock_earlier(deadline - clock_now(), 3600 * SECOND);
    if (left <= 0) return false;
    siginfo_t sent;
    struct timespec patience = clock_timespec(left);
    int number = sigtimedwait(&awaited, &sent, &patience);
    if (number < 0 || number == SIGCHLD) continue;
    if (!has_reached(ward, &sent)) kill(ward, number);
  }
  return true;
}

int ward_exit_status(int status) {
  return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

void ward_follow(int status) {
  if (!WIFSIGNALED(status)) return;
  fflush(NULL);
  prctl(PR_SET_DUMPABLE, 0); /* the ward's core file must stay */
  signal(WTERMSIG(status), SIG_DFL);
  sigset_t set;
  sigemptyset(&set);
  sigaddset(&set, WTERMSIG(status));
  sigprocmask(SIG_UNBLOCK, &set, NULL);
  raise(WTERMSIG(status));
}
