/* Which process of the job this is, and how it finds the others. */
#pragma once

#include <nccl.h>

typedef struct {
  int process, processes;
  int local_process; /* its number among those on this host */
  bool forked;
  int id_pipe[2];         /* if forked, carries the unique id from process 0 to the others */
  const ncclUniqueId *id; /* if the process was handed one */
} Launch;

/* Forks `processes` children and returns in each; the parent exits when they have. CUDA does not
 * survive a fork, so this comes before any use of it. */
Launch launch_fork(int processes);

/* Reads the variables of torchrun, mpirun or srun; without any, this process is the whole job. */
Launch launch_from_environment(void);

/* Sets NCCL_COMM_ID, if it is unset and the launcher started several processes. */
void launch_choose_address(void);

/* The linked library's id for the job. Every process calls this once. */
ncclUniqueId launch_unique_id(const Launch *launch);
