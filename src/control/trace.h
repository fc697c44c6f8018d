/* LOCKSTEP_TRACE: a file for each rank of each communicator, with the start and the end of each
 * call. One thread writes all of a process's, and samples the records of its GPU ranks. Stored
 * traces must open in all later releases; docs/status.md gives the format. */
#pragma once

#include "control/sampler.h"

enum { TRACE_FORMAT = 1 };

#define TRACE_SUFFIX ".trace"

/* Each line after the heading starts with one. */
extern const char *const TRACE_TAGS[EVENT_KINDS];

struct trace;

/* Leaves NULL unless the settings ask for a trace. The status must last until trace_close. */
ncclResult_t trace_open(struct trace **trace, const struct monitor_setup *setup);

/* Accepts NULL. */
void trace_close(struct trace *trace);

/* For the thread that makes a host rank's calls, once the record has the call. They never wait:
 * what the writer has no room for is counted as missed. */
void trace_start_collective(struct trace *trace);
void trace_start_transfers(struct trace *trace);
void trace_end(struct trace *trace);
