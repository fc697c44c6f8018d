/* The variables that put Lockstep in place of NCCL. */
#pragma once

enum { SWAP_VARIABLES = 4 };

struct swap {
  struct variable {
    const char *name;
    const char *value;
  } variables[SWAP_VARIABLES];
};

/* Keeps what else LD_PRELOAD holds now. The values last as long as the process. */
struct swap swap_prepare(bool announces);
