/* Each command gets its own name as argv[0], and returns the exit status. */
#pragma once

int version_command(int argc, char **argv);
