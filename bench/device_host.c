/* Host memory, where everything is done by the time that it returns. */
#include <stdlib.h>
#include <string.h>

#include "device.h"
#include "fail.h"

enum { PAGE_BYTES = 4096 };

static void host_open(Device *device, bool) {
  device->stream = NULL;
}

static void host_close(Device *) {}

static void host_identify(const Device *, DeviceIdentity *identity) {
  *identity = (DeviceIdentity){.name = "host memory"};
}

static void *host_allocate(const Device *, size_t bytes) {
  void *memory;
  if (posix_memalign(&memory, PAGE_BYTES, bytes) != 0) FAIL("cannot allocate %zu bytes", bytes);
  return memory;
}

static void host_release(const Device *, void *memory) {
  free(memory);
}

static void host_copy(const Device *, void *to, const void *from, size_t bytes) {
  memcpy(to, from, bytes);
}

static const void *host_view(const Device *, const void *memory, size_t) {
  return memory;
}

static bool host_is_idle(const Device *) {
  return true;
}

const DeviceOps device_host_ops = {
    .open = host_open,
    .close = host_close,
    .identify = host_identify,
    .allocate = host_allocate,
    .release = host_release,
    .copy = host_copy,
    .view = host_view,
    .is_idle = host_is_idle,
};
