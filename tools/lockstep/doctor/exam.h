/* The checks of one host. Each adds findings, and the traits that hosts compare. */
#pragma once

#include "base/settings.h"
#include "doctor/findings.h"

struct exam {
  const char *root; /* above /sys */
  int timeout;      /* for a transfer, in seconds */
  struct settings settings;
  bool can_transfer; /* nothing has been found that fails every init */
  bool gpus_work;    /* there are some, and each has passed its transfer */
  json_t *findings;
  json_t *traits;   /* by name: {meaning, shown, must_agree} */
  json_t *given;    /* the variables that are set: {name, value, source, state} */
  json_t *gpus;     /* {name, bus_id, ...} */
  json_t *ports;    /* the names of the RDMA ports that a job could use, like "mlx5_0:1" */
  json_t *matrices; /* of links.h */
};

/* Comes first, and fills `settings`. */
void exam_settings(struct exam *exam);
void exam_limits(struct exam *exam);
void exam_interfaces(struct exam *exam);
void exam_rdma(struct exam *exam);
void exam_gpus(struct exam *exam);

/* After the GPUs and RDMA. */
void exam_pci(struct exam *exam);
void exam_transfers(struct exam *exam);

/* Hosts are alike in a trait if its meanings are equal. `shown` may be NULL, for the meaning. */
void exam_add_trait(struct exam *exam, const char *name, const char *meaning, const char *shown,
                    bool must_agree);

struct exam_line {
  char text[128];
};

/* The first line of ROOT/FOLDER/NAME, or "". */
struct exam_line exam_read(const char *root, const char *folder, const char *name);
