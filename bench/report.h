/* The table on stdout and its copy in JSON. Every team keeps the totals; only team 0 prints. */
#pragma once

#include <stdio.h>

#include "measure.h"
#include "progress.h"

typedef struct {
  int pid, device;
  char host[64];
  DeviceIdentity identity;
} RankInfo;

typedef struct {
  Case test;
  Measurement results[LIBRARY_COUNT][PLACEMENT_COUNT];
} Row;

typedef struct {
  const Job *job;
  bool prints;
  FILE *json;
  Progress progress;
  uint64_t rows, wrong, ratios;
  double bus_bandwidth_sum, log_ratio_sums[PLACEMENT_COUNT];
} Report;

Report report_begin(const Team *team, const RankInfo *ranks, bool use_graph);
void report_row(Report *report, const Row *row);

/* Returns whether the run passed. */
bool report_end(Report *report);
