/* Ranks, calls and communicators, as the messages of a running job name them. */
#pragma once

#include "base/text.h"
#include "control/monitor.h"

/* "(host node7, pid 4411)" */
void words_add_process(struct text *text, const struct profile *profile);

/* "rank 3 (host node7, pid 4411)" */
void words_add_rank(struct text *text, const struct monitor_setup *setup, uint32_t rank);

/* " on GPU 3", or nothing for a host rank. */
void words_add_device(struct text *text, const struct monitor_setup *setup, uint32_t rank);

/* " on communicator "dp"", or nothing for an empty name. */
void words_add_communicator(struct text *text, const char *name);

/* "AllReduce count=8192 float32 sum" */
void words_add_collective(struct text *text, struct signature signature);

/* "Send count=1000 float32, 4000 bytes" */
void words_add_transfer(struct text *text, struct signature signature);

/* For an entry of the record: either of those, and "to rank 3, in a group of 2" for transfers. */
void words_add_call(struct text *text, struct signature entry);
