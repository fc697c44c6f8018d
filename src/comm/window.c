#include "comm/window.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "comm/life.h"
#include "comm/window_map.h"

/* A handle is the address of one of these. It is looked up before it is trusted. */
struct handle {
  struct handle *next;
  enum registration kind;
  void *buffer;
  struct window_map *map; /* NULL for a hint */
};

struct windows {
  atomic_uint last_id;
  pthread_mutex_t lock; /* allocators register and deregister while another thread makes calls */
  struct handle *handles;
  struct window_map *maps;    /* newest first, so that where windows overlap, ranks choose alike */
  struct window_map *retired; /* deregistered, but perhaps still in use */
};

ncclResult_t window_open(struct ncclComm *comm) {
  comm->windows = malloc(sizeof *comm->windows);
  if (!comm->windows) return error_system("cannot allocate memory");
  *comm->windows = (struct windows){.lock = PTHREAD_MUTEX_INITIALIZER};
  return ncclSuccess;
}

static void free_maps(struct window_map *map) {
  for (struct window_map *next = NULL; map; map = next) {
    next = map->next;
    window_map_free(map);
  }
}

void window_close(struct ncclComm *comm) {
  struct windows *windows = comm->windows;
  if (!windows) return;
  for (struct handle *handle = windows->handles, *next = NULL; handle; handle = next) {
    next = handle->next;
    free(handle);
  }
  free_maps(windows->maps);
  free_maps(windows->retired);
  free(windows);
  comm->windows = NULL;
}

static struct handle **find_handle(struct windows *windows, enum registration kind,
                                   const void *handle) {
  struct handle **link = &windows->handles;
  while (*link && (*link != handle || (*link)->kind != kind)) link = &(*link)->next;
  return link;
}

static void retire(struct windows *windows, struct window_map *map) {
  struct window_map **link = &windows->maps;
  while (*link != map) link = &(*link)->next;
  *link = map->next;
  map->next = windows->retired;
  windows->retired = map;
}

/* A call holds its communicator until it has launched, and the one other hold is the program's. */
void window_sweep(struct ncclComm *comm) {
  struct windows *windows = comm->windows;
  struct gpu_visit visit;
  if (gpu_enter(comm->gpu, &visit) != ncclSuccess) return;
  struct window_map *unused = NULL;
  pthread_mutex_lock(&windows->lock);
  if (windows->retired && comm->holds == 1 && life_is_idle(comm)) {
    unused = windows->retired;
    windows->retired = NULL;
  }
  pthread_mutex_unlock(&windows->lock);
  free_maps(unused);
  gpu_leave(visit);
}

static void enlist(struct windows *windows, struct handle *handle) {
  pthread_mutex_lock(&windows->lock);
  handle->next = windows->handles;
  windows->handles = handle;
  if (handle->map) {
    handle->map->next = windows->maps;
    windows->maps = handle->map;
    windows->last_id = handle->map->id;
  }
  pthread_mutex_unlock(&windows->lock);
}

ncclResult_t window_add(struct ncclComm *comm, enum registration kind, void *buffer, size_t bytes,
                        void **handle) {
  struct handle *made = malloc(sizeof *made);
  if (!made) return error_system("cannot allocate memory");
  *made = (struct handle){.kind = kind, .buffer = buffer};
  ncclResult_t result =
      kind == REGISTRATION_WINDOW
          ? window_map_make(&made->map, comm, comm->windows->last_id + 1, buffer, bytes)
          : window_map_check_hint(comm, buffer);
  if (result != ncclSuccess) {
    free(made);
    return result;
  }
  enlist(comm->windows, made);
  *handle = made;
  return result;
}

bool window_remove(struct ncclComm *comm, enum registration kind, const void *handle) {
  struct windows *windows = comm->windows;
  pthread_mutex_lock(&windows->lock);
  struct handle **link = find_handle(windows, kind, handle);
  struct handle *found = *link;
  if (found) *link = found->next;
  if (found && found->map) retire(windows, found->map);
  pthread_mutex_unlock(&windows->lock);
  bool is_known = found != NULL;
  free(found);
  window_sweep(comm);
  return is_known;
}

bool window_buffer(const struct ncclComm *comm, const void *handle, void **buffer) {
  struct windows *windows = comm->windows;
  pthread_mutex_lock(&windows->lock);
  const struct handle *found = *find_handle(windows, REGISTRATION_WINDOW, handle);
  if (found) *buffer = found->buffer;
  pthread_mutex_unlock(&windows->lock);
  return found != NULL;
}

static bool covers(const struct window_map *map, const void *pointer, size_t bytes) {
  uintptr_t offset = (uintptr_t)pointer - (uintptr_t)map->start;
  return offset < map->bytes && bytes <= map->bytes - offset;
}

bool window_find(const struct ncclComm *comm, const void *pointer, size_t bytes,
                 struct window_view *view) {
  if (!window_any(comm)) return false;
  struct windows *windows = comm->windows;
  pthread_mutex_lock(&windows->lock);
  const struct window_map *map = windows->maps;
  while (map && !covers(map, pointer, bytes)) map = map->next;
  if (map) {
    view->id = map->id;
    view->offset = (uintptr_t)pointer - (uintptr_t)map->start;
    memcpy(view->peers, map->peers, sizeof view->peers);
  }
  pthread_mutex_unlock(&windows->lock);
  return map != NULL;
}

bool window_any(const struct ncclComm *comm) {
  return comm->windows && comm->windows->last_id != 0;
}
