#include "buffers.h"

#include <stdckdint.h>

enum { LARGEST_ELEMENT = 8, ALIGNMENT = 256 };

size_t buffers_stride(const Options *options, size_t bytes) {
  bytes += ((size_t)options->misalignment + 1) * LARGEST_ELEMENT;
  return (bytes + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
}

static size_t bytes_for(const Options *options) {
  size_t bytes;
  size_t stride = buffers_stride(options, options->max_bytes);
  return ckd_mul(&bytes, stride, options->group_size) ? PTRDIFF_MAX : bytes;
}

static char *allocate(const Team *team, const Rank *rank, int library, int side) {
  const Options *options = &team->job->options;
  if (options->registration == REGISTRATION_NONE) {
    if (library != LIBRARY_LINKED) return rank->buffers[LIBRARY_LINKED][side].memory;
    return rank->device.ops->allocate(&rank->device, bytes_for(options));
  }
  device_select(rank->local_number);
  void *memory;
  ncclResult_t result = team->job->libraries[library].ncclMemAlloc(&memory, bytes_for(options));
  team_check(team, library, result, "ncclMemAlloc");
  return memory;
}

static void register_side(const Team *team, int library, int side) {
  const Options *options = &team->job->options;
  const Library *api = &team->job->libraries[library];
  team_begin_group(team, library, 1);
  FOR_EACH_RANK(rank, team) {
    Buffer *buffer = &rank->buffers[library][side];
    ncclComm_t comm = *rank->comms[library];
    ncclResult_t result =
        options->registration == REGISTRATION_WINDOW
            ? api->ncclCommWindowRegister(comm, buffer->memory, bytes_for(options), &buffer->window,
                                          NCCL_WIN_COLL_SYMMETRIC)
            : api->ncclCommRegister(comm, buffer->memory, bytes_for(options), &buffer->handle);
    team_check(team, library, result, "registration");
  }
  team_end_group(team, library, 1);
}

void buffers_open(const Team *team, int library) {
  for (int side = 0; side < SIDE_COUNT; side++) {
    FOR_EACH_RANK(rank, team)
    rank->buffers[library][side].memory = allocate(team, rank, library, side);
    if (team->job->options.registration != REGISTRATION_NONE) register_side(team, library, side);
  }
}

static void release(const Team *team, const Rank *rank, int library, const Buffer *buffer) {
  const Library *api = &team->job->libraries[library];
  ncclComm_t comm = *rank->comms[library];
  int registration = team->job->options.registration;
  if (registration == REGISTRATION_NONE) {
    if (library == LIBRARY_LINKED) rank->device.ops->release(&rank->device, buffer->memory);
    return;
  }
  ncclResult_t result = registration == REGISTRATION_WINDOW
                            ? api->ncclCommWindowDeregister(comm, buffer->window)
                            : api->ncclCommDeregister(comm, buffer->handle);
  team_check(team, library, result, "deregistration");
  team_check(team, library, api->ncclMemFree(buffer->memory), "ncclMemFree");
}

void buffers_close(const Team *team, int library) {
  FOR_EACH_RANK(rank, team) {
    for (int side = 0; side < SIDE_COUNT; side++) {
      release(team, rank, library, &rank->buffers[library][side]);
    }
  }
}
