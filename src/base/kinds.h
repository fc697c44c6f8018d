/* The things that settings choose among, and their names as users write them. */
#pragma once

#include "nccl.h"

enum collective {
  COLLECTIVE_BROADCAST,
  COLLECTIVE_REDUCE,
  COLLECTIVE_ALL_GATHER,
  COLLECTIVE_REDUCE_SCATTER,
  COLLECTIVE_ALL_REDUCE,
  COLLECTIVE_COUNT,
  /* Calls that are made of messages between two ranks. Send and Recv have their peer as `root`. */
  TRANSFER_SEND = COLLECTIVE_COUNT,
  TRANSFER_RECEIVE,
  TRANSFER_ALL_TO_ALL,
  TRANSFER_GATHER,
  TRANSFER_SCATTER,
};

enum algorithm {
  ALGORITHM_ONE_SHOT,
  ALGORITHM_TWO_SHOT,
  ALGORITHM_RING,
  ALGORITHM_TREE,
  ALGORITHM_COUNT
};

enum protocol { PROTOCOL_LL, PROTOCOL_SIMPLE, PROTOCOL_COUNT };

enum {
  /* Raised with every change to what ranks send each other. */
  WIRE_VERSION = 4,
  MAX_RANKS = 1 << 17,
  MAX_CHANNELS = 64,
};

/* Each returns "unknown" for a value out of range, since some values come from peers. */
const char *collective_name(unsigned collective); /* "AllReduce" */
const char *algorithm_name(unsigned algorithm);   /* "OneShot", "TwoShot", "Ring", "Tree" */
const char *protocol_name(unsigned protocol);     /* "LL", "Simple" */
const char *type_name(unsigned type);             /* "float32" */
const char *op_name(unsigned op);                 /* "sum" */
