#include "ward.h"

#include <errno.h>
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

pid_t ward_start(char **argv) {
  sigset_t awaited = awaited_signals(), before;
  sigprocmask(SIG_BLOCK, &awaited, &before);
  signal(SIGCHLD, SIG_DFL); /* if it were ignored, there would be no status to collect */
  pid_t parent = getpid(), ward = fork();
  if (ward < 0) command_fail(EXIT_UNABLE, "cannot start a process: %s", strerror(errno));
  if (ward > 0) return ward;
  /* SIGKILL cannot be passed on. */
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != parent) raise(SIGKILL);
  sigprocmask(SIG_SETMASK, &before, NULL);
  execvp(argv[0], argv);
  command_fail(errno == ENOENT ? 127 : 126, "cannot run %s: %s", argv[0], strerror(errno));
}

bool ward_await(pid_t ward, int64_t deadline, int *status) {
  sigset_t awaited = awaited_signals();
  for (;;) {
    /* A container's first process inherits orphans, and must collect them too. */
    for (pid_t ended; (ended = waitpid(-1, status, WNOHANG)) > 0;) {
      if (ended == ward) return true;
    }
    int64_t left = clock_earlier(deadline - clock_now(), 3600 * SECOND);
    if (left <= 0) return false;
    siginfo_t sender;
    int number = sigtimedwait(&awaited, &sender, &(struct timespec){left / SECOND, left % SECOND});
    if (number < 0 || number == SIGCHLD) continue;
    /* A terminal's keys reach the ward by themselves. */
    bool is_key = sender.si_code == SI_KERNEL && (number == SIGINT || number == SIGQUIT);
    if (!is_key) kill(ward, number);
  }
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
