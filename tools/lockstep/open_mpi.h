/* Open MPI gives ranks on other hosts only the variables that it is told to. */
#pragma once

#include "swap.h"

/* Returns the command to run: with -x for each variable if it is Open MPI's launcher. */
char **open_mpi_export(char **argv, const struct swap *swap);
