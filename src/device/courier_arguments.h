/* What the launch hands to the transfer kernels. A CUDA graph replays it unchanged. */
#pragma once

#include "collectives/transfer.h"

enum {
  COURIER_WARPS = 8,
  EXPRESS_WARPS = 8,
  /* A block takes a quarter of a multiprocessor: half as much as a collective's. */
  COURIER_BLOCKS_PER_MULTIPROCESSOR = 4,
  COURIER_INLINE_BYTES = 1792, /* an AlltoAll among 16 ranks */
  COURIER_UPLOAD_BYTES = 3968, /* within the 4 KiB that every GPU allows for arguments */
};

/* In GPU memory, before the lanes. */
struct __attribute__((aligned(16))) courier_tally {
  uint32_t begun_blocks; /* both wrap to zero with the last block */
  uint32_t finished_blocks;
  uint32_t has_fault; /* elects the one thread that writes the status */
};

/* A manifest's table is its routes, then its parcels. */
struct courier_arguments {
  struct courier_tally *tally;
  struct lane *kept;
  struct status *status;
  const uint32_t *call; /* the number of the latest collective */
  struct signature summary;
  ticket_number ticket;
  const char *table; /* in GPU memory, unless `inline_table` has it */
  uint32_t inline_bytes;
  uint32_t route_count;
  uint32_t lanes;
  uint32_t launch; /* for status.transfers_finished, or zero if no proxy cares */
  struct link_shape shapes[FABRIC_COUNT];
  __attribute__((aligned(16))) char inline_table[COURIER_INLINE_BYTES];
};

/* A part of a larger table. Kernels bring it, so that a graph holds all that it needs. */
struct courier_upload {
  char *target;
  uint32_t bytes;
  __attribute__((aligned(16))) char part[COURIER_UPLOAD_BYTES];
};
