/* Four processes sum an array in host memory. With --disagree, the last gives a shorter one.
 *
 *   cc host_all_reduce.c $(pkg-config --cflags --libs lockstep) -o host_all_reduce
 */
#define _POSIX_C_SOURCE 200809L

#include <nccl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { RANKS = 4, COUNT = 1000 };

static void check(ncclResult_t result) {
  if (result == ncclSuccess) return;
  fprintf(stderr, "%s\n", ncclGetErrorString(result)); /* Lockstep has printed the cause */
  exit(1);
}

static void run_rank(ncclUniqueId id, int rank, size_t count) {
  float values[COUNT];
  for (int i = 0; i < COUNT; i++) values[i] = (float)(rank + 1);

  ncclComm_t comm = NULL;
  check(ncclCommInitRank(&comm, RANKS, id, rank));
  /* On host memory there is no stream: the sum is there when the call returns. */
  check(ncclAllReduce(values, values, count, ncclFloat, ncclSum, comm, NULL));
  printf("rank %d has the sum %g\n", rank, values[count - 1]);
  check(ncclCommDestroy(comm));
}

int main(int argc, char **argv) {
  bool disagree = argc == 2 && strcmp(argv[1], "--disagree") == 0;
  if (argc > 1 && !disagree) {
    fprintf(stderr, "usage: host_all_reduce [--disagree]\n");
    return 2;
  }
  setenv("LOCKSTEP_DEVICE", "host", 1); /* even where there is a GPU */

  /* The ranks inherit the id. Between hosts, send it by MPI or in a file. */
  ncclUniqueId id;
  check(ncclGetUniqueId(&id));
  for (int rank = 0; rank < RANKS; rank++) {
    pid_t child = fork();
    if (child < 0) {
      perror("fork");
      return 1;
    }
    if (child == 0) {
      run_rank(id, rank, disagree && rank == RANKS - 1 ? COUNT / 2 : COUNT);
      return 0;
    }
  }

  bool failed = false;
  for (int status = 0; wait(&status) > 0;) failed |= status != 0;
  return failed;
}
