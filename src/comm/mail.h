/* A rank's transfers: their links with each other rank, and the way of a group to its executor. */
#pragma once

#include "comm/manifest.h"

enum pair_state { PAIR_APART, PAIR_DIALLING, PAIR_SERVING, PAIR_LINKED, PAIR_BROKEN };

/* This rank and one other. */
struct pair {
  _Atomic enum pair_state state; /* whoever takes it from APART or DIALLING writes the rest */
  struct connection connection;
  int control;         /* -1 where the pair uses the one in comm->controls */
  uint32_t first_kept; /* see struct route */
};

struct mail {
  struct plan plans[FABRIC_COUNT];
  struct pair *pairs;   /* by rank */
  bool links_host_late; /* the pairs on this host are too many to link in init */
  bool links_late;      /* any pair */
  struct sorter sorter;
  struct host_courier *host; /* one executor or the other */
  struct device_courier *device;
};

/* Inside gpu_enter. On failure comm->mail may be half built, which mail_close accepts. */
ncclResult_t mail_open(struct ncclComm *comm, const struct census *census);
void mail_hang_up(struct ncclComm *comm);
void mail_close(struct ncclComm *comm);

/* Whether `rank` is on this host. */
bool mail_is_near(const struct ncclComm *comm, uint32_t rank);

/* Other pairs are linked at their first transfer (late.h). */
bool mail_links_in_init(const struct ncclComm *comm, uint32_t rank);

/* Gives the executor what manifest_sort left, once all its pairs are linked. mail_begin is for a
 * host rank, which then calls host_courier_advance. mail_launch runs inside gpu_enter. */
void mail_begin(struct ncclComm *comm);
ncclResult_t mail_launch(struct ncclComm *comm, cudaStream_t stream);

/* The GPU memory that transfers take besides their links. */
size_t mail_gpu_bytes(const struct ncclComm *comm);

/* An estimate for one request, from the model that cuts its messages. */
float mail_microseconds(const struct request *request);
