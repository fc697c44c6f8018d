/* Windows: buffers that ranks register together, so that each can reach the others' in place. */
#pragma once

#include "comm/comm.h"

/* On failure comm->windows is NULL, which window_close accepts. That unmaps what is left, inside
 * gpu_enter, once the communicator's kernels have ended. */
ncclResult_t window_open(struct ncclComm *comm);
void window_close(struct ncclComm *comm);

/* What a handle stands for. Only windows are ever mapped. */
enum registration { REGISTRATION_HINT, REGISTRATION_WINDOW };

/* Makes a handle, which is this rank's alone. All ranks register a window together: it is then
 * mapped by all, or on all of them no more than a hint. */
ncclResult_t window_add(struct ncclComm *comm, enum registration kind, void *buffer, size_t bytes,
                        void **handle);

/* Both return false if the handle is not one of that kind. Any thread may call them, and neither
 * waits for a peer or a kernel. */
bool window_remove(struct ncclComm *comm, enum registration kind, const void *handle);
bool window_buffer(const struct ncclComm *comm, const void *handle, void **buffer);

/* Unmaps deregistered windows, unless a call or a kernel may still be using them. */
void window_sweep(struct ncclComm *comm);

struct window_view {
  uint32_t id;            /* the same on all ranks, never 0, never reused */
  uint64_t offset;        /* of the pointer in this rank's window */
  char *peers[MAX_PEERS]; /* this rank's address of each peer's window, as in comm->peers */
};

/* Whether the bytes lie within a window that all ranks have mapped. Cheap enough for a call. */
bool window_find(const struct ncclComm *comm, const void *pointer, size_t bytes,
                 struct window_view *view);

/* Whether a window was ever mapped. Ranks give one answer at one point of the program. */
bool window_any(const struct ncclComm *comm);
