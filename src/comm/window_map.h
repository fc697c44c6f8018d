/* The conversation in which all ranks map each other's windows, or all agree not to. */
#pragma once

#include "comm/comm.h"
#include "os/mirror.h"

struct window_map {
  struct window_map *next;
  uint32_t id;
  char *start;
  uint64_t bytes;
  char *peers[MAX_PEERS];
  struct mirror mirrors[MAX_PEERS];
};

/* Waits for every rank, unless the communicator is of a kind that maps no windows. Success without
 * a map means that the window is a hint. */
ncclResult_t window_map_make(struct window_map **map, struct ncclComm *comm, uint32_t id,
                             char *start, size_t bytes);

/* A hint may cover addresses that are mapped later, so only its start is examined. */
ncclResult_t window_map_check_hint(const struct ncclComm *comm, char *start);

/* Inside gpu_enter. */
void window_map_free(struct window_map *map);
