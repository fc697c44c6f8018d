/* Entry points that allocate and register memory. */
#include "api/entry.h"
#include "comm/group.h"
#include "comm/standing.h"
#include "comm/window.h"
#include "os/allocation.h"

struct window_order {
  void *buffer;
  size_t bytes;
  ncclWindow_t *window;
};

static ncclResult_t allocate(const char *function, void **pointer, size_t bytes) {
  TRY(entry_check_pointer(function, "ptr", (void *)pointer));
  *pointer = NULL;
  if (bytes == 0) return ncclSuccess;
  struct settings settings;
  settings_peek(&settings);
  return error_within(function, allocation_make(pointer, bytes, settings.device != DEVICE_HOST));
}

ENTRY(ncclResult_t, ncclMemAlloc, (void **ptr, size_t size)) {
  return error_publish(allocate("ncclMemAlloc", ptr, size));
}

ENTRY(ncclResult_t, ncclMemFree, (void *ptr)) {
  return ptr ? error_publish(error_within("ncclMemFree", allocation_free(ptr))) : ncclSuccess;
}

static ncclResult_t check_size(const char *function, const void *buffer, size_t bytes) {
  if (bytes <= PTRDIFF_MAX && (uintptr_t)buffer <= PTRDIFF_MAX) return ncclSuccess;
  return error_set(ncclInvalidArgument,
                   "%s: buff (%p) and size (%zu) reach beyond all memory. Was the size negative?",
                   function, buffer, bytes);
}

static ncclResult_t register_hint(const char *function, struct ncclComm *comm, void *buffer,
                                  size_t bytes, void **handle) {
  TRY(entry_check_comm(function, comm));
  TRY(entry_check_pointer(function, "handle", (void *)handle));
  *handle = NULL;
  if (bytes == 0) return ncclSuccess;
  TRY(entry_check_pointer(function, "buff", buffer));
  TRY(check_size(function, buffer, bytes));
  return error_within(function, window_add(comm, REGISTRATION_HINT, buffer, bytes, handle));
}

ENTRY(ncclResult_t, ncclCommRegister, (ncclComm_t comm, void *buff, size_t size, void **handle)) {
  return error_publish(register_hint("ncclCommRegister", comm, buff, size, handle));
}

static ncclResult_t refuse_handle(const char *function, const char *argument, const void *handle,
                                  ncclResult_t result) {
  return error_set(result,
                   "%s: %s (%p) is not registered with this communicator. Was it deregistered "
                   "already, or is it of the other kind?",
                   function, argument, handle);
}

/* A program deregisters on its way to an abort, so any communicator that it holds will do. */
static ncclResult_t deregister(const char *function, struct ncclComm *comm, enum registration kind,
                               const void *handle) {
  TRY(entry_check_handle(function, comm));
  if (!handle) return ncclSuccess;
  if (comm->standing != STANDING_FORMING && window_remove(comm, kind, handle)) return ncclSuccess;
  return refuse_handle(function, kind == REGISTRATION_HINT ? "handle" : "win", handle,
                       ncclInvalidUsage);
}

ENTRY(ncclResult_t, ncclCommDeregister, (ncclComm_t comm, void *handle)) {
  return error_publish(deregister("ncclCommDeregister", comm, REGISTRATION_HINT, handle));
}

ENTRY(ncclResult_t, ncclCommWindowDeregister, (ncclComm_t comm, ncclWindow_t win)) {
  return error_publish(deregister("ncclCommWindowDeregister", comm, REGISTRATION_WINDOW, win));
}

static ncclResult_t register_window(const struct chore *chore) {
  const struct window_order *order = chore->context;
  void *handle = NULL;
  ncclResult_t result =
      window_add(chore->comm, REGISTRATION_WINDOW, order->buffer, order->bytes, &handle);
  *order->window = handle;
  return error_publish(error_within(chore->function, result));
}

static ncclResult_t check_order(const char *function, struct ncclComm *comm,
                                const struct window_order *order) {
  TRY(entry_check_comm(function, comm));
  TRY(entry_check_pointer(function, "win", (void *)order->window));
  *order->window = NULL;
  TRY(error_within(function, standing_check_open(comm)));
  return check_size(function, order->buffer, order->bytes);
}

/* The flags are promises and wishes that no algorithm here depends on. */
ENTRY(ncclResult_t, ncclCommWindowRegister,
      (ncclComm_t comm, void *buff, size_t size, ncclWindow_t *win, int)) {
  struct window_order order = {buff, size, win};
  struct chore chore = {.function = "ncclCommWindowRegister",
                        .comm = comm,
                        .run = register_window,
                        .context = &order,
                        .context_bytes = sizeof order};
  ncclResult_t result = check_order(chore.function, comm, &order);
  if (result != ncclSuccess) return group_refuse(result);
  if (!buff || size == 0) return ncclSuccess;
  window_sweep(comm);
  return group_chore(&chore);
}

static ncclResult_t find_buffer(const char *function, struct ncclComm *comm, ncclWindow_t window,
                                void **buffer) {
  TRY(entry_check_comm(function, comm));
  TRY(entry_check_pointer(function, "win", window));
  TRY(entry_check_pointer(function, "outUserPtr", (void *)buffer));
  if (window_buffer(comm, window, buffer)) return ncclSuccess;
  return refuse_handle(function, "win", window, ncclInvalidArgument);
}

ENTRY(ncclResult_t, ncclWinGetUserPtr, (ncclComm_t comm, ncclWindow_t win, void **outUserPtr)) {
  return error_publish(find_buffer("ncclWinGetUserPtr", comm, win, outUserPtr));
}
