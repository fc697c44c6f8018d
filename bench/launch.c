/* The launcher behind --ranks. */
#include "launch.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "fail.h"
#include "library.h"

/* After one child has failed, the others get this long to say why and to stop their kernels. */
enum { GRACE_TICKS = 200, TICK_MICROSECONDS = 10000 };

/* Collects at most one child, zeroes its entry, and returns whether there was one. */
static bool reap(pid_t *children, int count, bool *failed) {
  int status;
  pid_t child = waitpid(-1, &status, *failed ? WNOHANG : 0);
  if (child < 0 && errno != EINTR) FAIL("waitpid: %s", strerror(errno));
  for (int i = 0; child > 0 && i < count; i++) {
    if (children[i] != child) continue;
    children[i] = 0;
    if (WIFSIGNALED(status)) fail_print("process %d ended: %s", i, strsignal(WTERMSIG(status)));
    if (status != 0) *failed = true;
    return true;
  }
  return false;
}

[[noreturn]] static void supervise(pid_t *children, int count) {
  bool failed = false;
  for (int running = count, ticks = 0; running > 0;) {
    if (reap(children, count, &failed)) {
      running--;
    } else if (failed && ticks++ == GRACE_TICKS) {
      for (int i = 0; i < count; i++) {
        if (children[i]) kill(children[i], SIGKILL);
      }
    } else {
      usleep(TICK_MICROSECONDS);
    }
  }
  free(children);
  exit(failed ? EXIT_FAILURE : EXIT_SUCCESS);
}

Launch launch_fork(int processes) {
  Launch launch = {.processes = processes, .forked = true};
  if (pipe2(launch.id_pipe, O_CLOEXEC) != 0) FAIL("pipe: %s", strerror(errno));
  pid_t parent = getpid();
  pid_t *children = calloc_or_fail((size_t)processes, sizeof *children);
  for (int i = 0; i < processes; i++) {
    children[i] = fork();
    if (children[i] < 0) FAIL("cannot start process %d: %s", i, strerror(errno));
    if (children[i] > 0) continue;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != parent) fail_exit();
    free(children);
    launch.process = launch.local_process = i;
    return launch;
  }
  supervise(children, processes);
}

ncclUniqueId launch_unique_id(const Launch *launch) {
  if (launch->id) return *launch->id;
  ncclUniqueId id;
  /* An id is shorter than PIPE_BUF, so each read and write moves a whole one. */
  if (launch->forked && launch->process > 0) {
    if (read(launch->id_pipe[0], &id, sizeof id) != sizeof id) FAIL("no id came from process 0");
    return id;
  }
  /* Under another launcher, NCCL_COMM_ID gives all processes the same id. */
  Library library = library_linked();
  library_check(&library, ncclGetUniqueId(&id), "ncclGetUniqueId");
  for (int i = 1; launch->forked && i < launch->processes; i++) {
    if (write(launch->id_pipe[1], &id, sizeof id) != sizeof id) FAIL("cannot pass on the id");
  }
  return id;
}
