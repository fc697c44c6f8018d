#include "topo/survey.h"

#if LOCKSTEP_HWLOC

#include <dlfcn.h>
#include <hwloc.h>
#include <stdio.h>
#include <stdlib.h>

/* hwloc's inline helpers are of no use here, since they call the library by name. */
#define HWLOC_FUNCTIONS(X)                 \
  X(hwloc_bitmap_first)                    \
  X(hwloc_bitmap_isequal)                  \
  X(hwloc_bitmap_isset)                    \
  X(hwloc_get_nbobjs_by_depth)             \
  X(hwloc_get_obj_by_depth)                \
  X(hwloc_topology_destroy)                \
  X(hwloc_topology_init)                   \
  X(hwloc_topology_load)                   \
  X(hwloc_topology_set_cache_types_filter) \
  X(hwloc_topology_set_components)         \
  X(hwloc_topology_set_flags)              \
  X(hwloc_topology_set_io_types_filter)

enum { NVIDIA = 0x10de, PCI_DISPLAY_CLASS = 0x03 };

struct survey {
#define X(name) typeof(name) *(name);
  HWLOC_FUNCTIONS(X)
#undef X
  hwloc_topology_t topology;
};

static bool load(const struct survey *survey) {
  /* x86 would move the caller's thread from core to core, and pci repeats what hwloc reads from
   * sysfs. The others start a driver each. */
  static const char *const UNWANTED[] = {"x86",    "pci", "cuda", "nvml",
                                         "opencl", "gl",  "rsmi", "levelzero"};
  hwloc_topology_t topology = survey->topology;
  for (size_t i = 0; i < sizeof UNWANTED / sizeof *UNWANTED; i++) {
    survey->hwloc_topology_set_components(topology, HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST,
                                          UNWANTED[i]);
  }
  /* Ranks in different cgroups must see the same tree. */
  survey->hwloc_topology_set_flags(topology, HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED);
  /* Caches are most of the files that hwloc would read. */
  survey->hwloc_topology_set_cache_types_filter(topology, HWLOC_TYPE_FILTER_KEEP_NONE);
  survey->hwloc_topology_set_io_types_filter(topology, HWLOC_TYPE_FILTER_KEEP_IMPORTANT);
  return survey->hwloc_topology_load(topology) == 0;
}

static struct locality locality_of(const struct survey *survey, hwloc_obj_t object) {
  while (!object->cpuset) object = object->parent;
  hwloc_obj_t machine = survey->hwloc_get_obj_by_depth(survey->topology, 0, 0);
  bool has_all_nodes = survey->hwloc_bitmap_isequal(object->nodeset, machine->nodeset);
  struct locality locality = {.node = has_all_nodes ? ANY_NODE
                                                    : survey->hwloc_bitmap_first(object->nodeset)};
  for (unsigned core = 0; core < CPU_SETSIZE; core++) {
    if (survey->hwloc_bitmap_isset(object->cpuset, core)) CPU_SET(core, &locality.cores);
  }
  return locality;
}

static struct map_device *add_device(const struct survey *survey, struct map *map,
                                     hwloc_obj_t object) {
  struct map_device *device = &map->devices[map->device_count++];
  device->locality = locality_of(survey, object);
  uint32_t level = 0;
  for (hwloc_obj_t above = object; above; above = above->parent)
    level += above->type == HWLOC_OBJ_BRIDGE;
  device->depth = level < MAP_MOST_BRIDGES ? level : MAP_MOST_BRIDGES;
  for (hwloc_obj_t above = object; above; above = above->parent) {
    if (above->type == HWLOC_OBJ_BRIDGE && --level < MAP_MOST_BRIDGES)
      device->bridges[level] = above->logical_index;
  }
  return device;
}

static hwloc_obj_t first_at(const struct survey *survey, int depth) {
  return survey->hwloc_get_obj_by_depth(survey->topology, depth, 0);
}

static void add_gpus(const struct survey *survey, struct map *map) {
  uint32_t count = 0;
  for (hwloc_obj_t at = first_at(survey, HWLOC_TYPE_DEPTH_PCI_DEVICE); at; at = at->next_cousin) {
    const struct hwloc_pcidev_attr_s *pci = &at->attr->pcidev;
    if (pci->vendor_id != NVIDIA || pci->class_id >> 8 != PCI_DISPLAY_CLASS) continue;
    struct map_device *gpu = add_device(survey, map, at);
    gpu->gpu_number = ++count;
    snprintf(gpu->name, sizeof gpu->name, "%04x:%02x:%02x.%x", pci->domain, pci->bus, pci->dev,
             pci->func);
  }
}

static void add_nics(const struct survey *survey, struct map *map) {
  for (hwloc_obj_t at = first_at(survey, HWLOC_TYPE_DEPTH_OS_DEVICE); at; at = at->next_cousin) {
    hwloc_obj_osdev_type_t type = at->attr->osdev.type;
    if (at->name && (type == HWLOC_OBJ_OSDEV_NETWORK || type == HWLOC_OBJ_OSDEV_OPENFABRICS))
      snprintf(add_device(survey, map, at)->name, MAP_NAME_BYTES, "%s", at->name);
  }
}

static size_t count_at(const struct survey *survey, int depth) {
  return survey->hwloc_get_nbobjs_by_depth(survey->topology, depth);
}

static const char *draw(const struct survey *survey, struct map *map) {
  size_t most = count_at(survey, HWLOC_TYPE_DEPTH_PCI_DEVICE) +
                count_at(survey, HWLOC_TYPE_DEPTH_OS_DEVICE) + 1;
  map->devices = calloc(most, sizeof *map->devices);
  map->nodes = calloc(count_at(survey, HWLOC_TYPE_DEPTH_NUMANODE), sizeof *map->nodes);
  if (!map->devices || !map->nodes) return "there is no memory for it";
  add_gpus(survey, map);
  add_nics(survey, map);
  for (hwloc_obj_t at = first_at(survey, HWLOC_TYPE_DEPTH_NUMANODE); at; at = at->next_cousin)
    map->nodes[map->node_count++] = locality_of(survey, at);
  return NULL;
}

static const char *take_survey(struct survey *survey, struct map *map) {
  const char *failure = "hwloc cannot read it";
  if (survey->hwloc_topology_init(&survey->topology) != 0) return failure;
  if (load(survey)) failure = draw(survey, map);
  survey->hwloc_topology_destroy(survey->topology);
  return failure;
}

#if LOCKSTEP_HWLOC_LINKED

const char *survey_host(struct map *map) {
  *map = (struct map){0};
#define X(name) .name = (name),
  return take_survey(&(struct survey){HWLOC_FUNCTIONS(X)}, map);
#undef X
}

#else

static bool resolve(struct survey *survey, void *library) {
  bool has_all = true;
#define X(name) has_all &= (survey->name = dlsym(library, #name)) != NULL;
  HWLOC_FUNCTIONS(X)
#undef X
  return has_all;
}

const char *survey_host(struct map *map) {
  *map = (struct map){0};
  /* Every hwloc 2 has this name, and the same objects. */
  void *library = dlopen("libhwloc.so.15", RTLD_NOW | RTLD_LOCAL);
  if (!library) return "libhwloc.so.15 is not installed";
  struct survey survey;
  const char *failure =
      resolve(&survey, library) ? take_survey(&survey, map) : "hwloc is older than 2.1";
  dlclose(library);
  return failure;
}

#endif

#else

const char *survey_host(struct map *map) {
  *map = (struct map){0};
  return "this build had no hwloc.h";
}

#endif
