#include "topo/map.h"

#include <stdlib.h>
#include <strings.h>

const struct map_device *map_find(const struct map *map, const char *name) {
  for (size_t i = 0; i < map->device_count; i++) {
    if (strcasecmp(map->devices[i].name, name) == 0) return &map->devices[i];
  }
  return NULL;
}

enum distance map_distance(const struct map_device *one, const struct map_device *other) {
  if (!one || !other) return DISTANCE_SYS;
  uint32_t shared = 0;
  while (shared < one->depth && shared < other->depth &&
         one->bridges[shared] == other->bridges[shared])
    shared++;
  bool shares_root_port = shared >= 2;
  if (shares_root_port)
    return one->depth <= shared + 1 && other->depth <= shared + 1 ? DISTANCE_PIX : DISTANCE_PXB;
  return CPU_EQUAL(&one->locality.cores, &other->locality.cores) ? DISTANCE_PHB : DISTANCE_SYS;
}

static bool lie_within(const cpu_set_t *cores, const struct locality *locality) {
  cpu_set_t common;
  CPU_AND(&common, cores, &locality->cores);
  return CPU_COUNT(cores) > 0 && CPU_EQUAL(&common, cores);
}

enum distance map_distance_from_cores(const cpu_set_t *cores, const struct map_device *device) {
  return device && lie_within(cores, &device->locality) ? DISTANCE_PHB : DISTANCE_SYS;
}

/* hwloc gives memory that has no cores of its own, such as CXL's, those of the nodes beside it. */
static bool spans_nodes(const struct map *map, const struct locality *node) {
  for (const struct locality *other = map->nodes; other < map->nodes + map->node_count; other++) {
    if (lie_within(&other->cores, node) && !CPU_EQUAL(&other->cores, &node->cores)) return true;
  }
  return false;
}

int map_node_of_cores(const struct map *map, const cpu_set_t *cores) {
  for (size_t i = 0; i < map->node_count; i++) {
    const struct locality *node = &map->nodes[i];
    if (lie_within(cores, node) && !spans_nodes(map, node)) return node->node;
  }
  return ANY_NODE;
}

static uint32_t number_of(const struct map *map, const char *bus_id) {
  const struct map_device *device = map_find(map, bus_id);
  return device && device->gpu_number <= TOUR_MOST_GPUS ? device->gpu_number : 0;
}

struct spot map_spot(const struct map *map, const struct gpu *gpu) {
  struct spot spot = {.number = number_of(map, gpu->bus_id)};
  for (uint32_t i = 0; i < gpu->nvlink_count; i++) {
    uint32_t number = number_of(map, gpu->nvlinks[i]);
    if (number) spot.nvlinks |= 1U << (number - 1);
  }
  return spot;
}

void map_free(struct map *map) {
  free(map->devices);
  free(map->nodes);
  *map = (struct map){0};
}
