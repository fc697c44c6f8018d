/* A build of the library in which one allocation or system call fails, on whichever thread. */
#pragma once

struct scarcity {
  int calls_left;     /* the call that takes it from 1 to 0 fails */
  const char *denied; /* that call's name */
};

/* Its name gets it exported. */
extern struct scarcity ncclScarcity;
