/* Keeps one communicator's launches in the order of its calls, whichever streams and graphs they
 * are in. Two at once would share the links' counters. */
#pragma once

#include "control/journal.h"
#include "os/cuda.h"

struct order {
  struct journal *journal;
  CUevent latest;            /* follows every launch, and every replay */
  unsigned long long stream; /* of the last direct launch */
  bool waits_for_graphs;
  struct tape *tapes; /* one for each capture whose graph may still exist, newest first */
  CUevent bridge;
  CUstream side; /* made at first use */
};

/* What a stream is doing, between order_before and order_after. */
struct turn {
  CUstream stream;
  bool is_captured;
  struct tape *tape;
  ticket_number ticket;
};

ncclResult_t order_open(struct order *order, struct journal *journal);
void order_close(struct order *order);

/* `call` is for the journal. */
ncclResult_t order_before(struct order *order, CUstream stream, struct signature call,
                          struct turn *turn);
ncclResult_t order_after(struct order *order, struct turn turn);

/* Zero for a stream that is not being captured. */
ncclResult_t order_capture_of(CUstream stream, unsigned long long *capture);

/* Makes what comes on `later` wait for what is on `earlier` so far. */
ncclResult_t order_bridge(struct order *order, CUstream earlier, CUstream later);

/* Replaces `stream` by one of the communicator's own, unless that is part of another capture. */
ncclResult_t order_step_aside(struct order *order, CUstream *stream);

/* Whether nothing launched is still queued or running. That is so of a context that has failed. */
bool order_is_idle(const struct order *order);

/* Whether a graph that could replay a launch still exists. Not while a launch is being made. */
bool order_has_graphs(const struct order *order);
