/* Each command gets its own name as argv[0], and returns the exit status. */
#pragma once

int bench_command(int argc, char **argv);
int doctor_command(int argc, char **argv);
int env_command(int argc, char **argv);
int run_command(int argc, char **argv);
int status_command(int argc, char **argv);
int trace_command(int argc, char **argv);
int trial_command(int argc, char **argv);
int version_command(int argc, char **argv);
