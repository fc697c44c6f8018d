/* The stand-in's registered memory. It reaches a GPU's through the driver's copy engine. */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "verbs_parts.h"

enum { MOST_REGIONS = 1024, STREAM_NON_BLOCKING = 1 };

struct region {
  struct ibv_mr mr;
  unsigned access;
  void *context; /* these two are CUDA's, and NULL for host memory */
  void *stream;
};

/* A key is an index. A region leaves only after the queue pairs that use it. */
static struct region *regions[MOST_REGIONS];

static void *driver(const char *function) {
  return dlsym(dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD), function);
}

#define CUDA(function, parameters, ...) (((int(*) parameters)driver(#function))(__VA_ARGS__) == 0)

/* The kernel says EFAULT where the CPU cannot read. */
static bool is_host_memory(const void *address) {
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0) abort();
  bool is_readable = write(ends[1], address, 1) == 1;
  close(ends[0]);
  close(ends[1]);
  return is_readable;
}

static bool takes_gpu_memory_by(const char *way) {
  const char *value = getenv("STAND_IN_GPU");
  return value && strcmp(value, way) == 0;
}

static struct ibv_mr *refuse(int number) {
  errno = number;
  return NULL;
}

static struct ibv_mr *add_region(struct ibv_pd *pd, void *start, size_t length, unsigned access) {
  struct region *region = calloc(1, sizeof *region);
  if (!region) abort();
  *region = (struct region){.mr = {.pd = pd, .addr = start, .length = length}, .access = access};
  if (!is_host_memory(start) &&
      !(CUDA(cuCtxGetCurrent, (void **), &region->context) &&
        CUDA(cuStreamCreate, (void **, unsigned), &region->stream, STREAM_NON_BLOCKING)))
    abort();
  for (uint32_t key = 1; key < MOST_REGIONS; key++) {
    struct region *none = NULL;
    region->mr.lkey = region->mr.rkey = key;
    if (!__atomic_compare_exchange_n(&regions[key], &none, region, false, __ATOMIC_SEQ_CST,
                                     __ATOMIC_SEQ_CST))
      continue;
    COUNT(registrations, 1);
    COUNT(objects, 1);
    return &region->mr;
  }
  abort();
}

/* Only an inbox for GPUDirect asks for remote reads, so host memory can play that part. */
static bool counts_as_gpu_memory(unsigned access) {
  return access & IBV_ACCESS_REMOTE_READ;
}

struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova,
                                unsigned int access) {
  if (has_fault(STAND_IN_NO_LOCKING)) return refuse(ENOMEM);
  if (iova != (uintptr_t)addr) return refuse(EINVAL);
  if (counts_as_gpu_memory(access) && !takes_gpu_memory_by("peermem")) return refuse(EFAULT);
  return add_region(pd, addr, length, access);
}

struct ibv_mr *ibv_reg_dmabuf_mr(struct ibv_pd *pd, uint64_t offset, size_t length, uint64_t iova,
                                 int fd, int access) {
  if (!takes_gpu_memory_by("dmabuf")) return refuse(EOPNOTSUPP);
  if (offset != 0 || fcntl(fd, F_GETFD) < 0) return refuse(EINVAL);
  return add_region(pd, (void *)iova, length, (unsigned)access);
}

int ibv_dereg_mr(struct ibv_mr *mr) {
  struct region *region = __atomic_exchange_n(&regions[mr->lkey], NULL, __ATOMIC_SEQ_CST);
  if (region->stream && !CUDA(cuStreamDestroy_v2, (void *), region->stream)) abort();
  free(region);
  COUNT(objects, -1);
  return 0;
}

/* A rank polls its inbox while the NIC writes there. Each store pairs with a load of word.h. */
static void store_words(char *target, const char *source, size_t length) {
  for (size_t at = 0, bytes; at < length; at += bytes) {
    size_t misalignment = (uintptr_t)(target + at) % 8;
    uint64_t word = 0;
    bytes = length - at >= 8 && misalignment == 0 ? 8 : 1;
    if (bytes == 1 && length - at >= 4 && misalignment % 4 == 0) bytes = 4;
    memcpy(&word, source + at, bytes);
    if (bytes == 8) __atomic_store_n((uint64_t *)(target + at), word, __ATOMIC_RELEASE);
    if (bytes == 4) __atomic_store_n((uint32_t *)(target + at), (uint32_t)word, __ATOMIC_RELEASE);
    if (bytes == 1) __atomic_store_n(target + at, (char)word, __ATOMIC_RELEASE);
  }
}

static bool copy(const struct region *region, void *target, const void *source, size_t length) {
  if (!region->stream) {
    pthread_mutex_lock(&nic_lock);
    if (counts_as_gpu_memory(region->access)) {
      store_words(target, source, length);
    } else {
      memcpy(target, source, length);
    }
    pthread_mutex_unlock(&nic_lock);
    return true;
  }
  return CUDA(cuCtxSetCurrent, (void *), region->context) &&
         CUDA(cuMemcpyAsync, (void *, const void *, size_t, void *), target, source, length,
              region->stream) &&
         CUDA(cuStreamSynchronize, (void *), region->stream);
}

bool region_copy(const struct ibv_pd *domain, uint32_t key, uint64_t address, char *bytes,
                 size_t length, unsigned access) {
  if (length == 0) return true;
  const struct region *region =
      key < MOST_REGIONS ? __atomic_load_n(&regions[key], __ATOMIC_SEQ_CST) : NULL;
  if (!region || region->mr.pd != domain || (region->access & access) != access) return false;
  uint64_t offset = address - (uintptr_t)region->mr.addr;
  if (offset > region->mr.length || length > region->mr.length - offset) return false;
  if (!(access & (IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE)))
    return copy(region, bytes, (void *)address, length);
  if (counts_as_gpu_memory(region->access) && has_fault(STAND_IN_DROPS_AT_GPU)) return true;
  return copy(region, (void *)address, bytes, length);
}
