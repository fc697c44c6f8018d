/* Runs a program so that its caller can hardly tell that anything stands between them. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

/* Looks on PATH. The ward exits with 127 if there is no such program, and 126 if it cannot run. */
pid_t ward_start(char **argv);

/* Passes on signals until the ward has ended, and gives its wait status; false at the deadline. */
bool ward_await(pid_t ward, int64_t deadline, int *status);

/* As a shell shows it. */
int ward_exit_status(int status);

/* Dies of the signal that ended the ward, if one did, so that a script stops at Ctrl-C. */
void ward_follow(int status);
