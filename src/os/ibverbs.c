#include "os/ibverbs.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <string.h>

#include "base/log.h"
#include "os/descriptor.h"

enum { MAX_DEVICES = 128 };

struct ibverbs_library ibverbs;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct ibv_device *known[MAX_DEVICES + 1];
static struct ibv_pd *domains[MAX_DEVICES];
static bool is_loaded;
static bool is_listed;

/* A forked child has lost the devices' descriptors, and opens its own. */
static void forget_in_child(void) {
  pthread_mutex_init(&lock, NULL);
  memset(domains, 0, sizeof domains);
}

__attribute__((constructor)) static void watch_forks(void) {
  pthread_atfork(NULL, NULL, forget_in_child);
}

static ncclResult_t resolve(void *library, const char *name, void **function) {
  *function = dlsym(library, name);
  if (*function) return ncclSuccess;
  return error_set(ncclSystemError, "libibverbs lacks %s, so it is older than rdma-core 32", name);
}

static ncclResult_t load(const char *path) {
  void *library = dlopen(path[0] ? path : "libibverbs.so.1", RTLD_NOW | RTLD_LOCAL);
  if (!library) return error_set(ncclSystemError, "%s", dlerror());
  ncclResult_t found = resolve(library, "_ibv_query_gid_ex", (void **)&ibverbs.query_gid);
#define X(name) found = found ? found : resolve(library, "ibv_" #name, (void **)&ibverbs.name);
  IBVERBS_FUNCTIONS(X)
#undef X
  TRY(found);
  *(void **)&ibverbs.reg_dmabuf_mr = dlsym(library, "ibv_reg_dmabuf_mr");
  /* Before Linux 5.12, a fork takes the queues' pages from the NIC without this. It fails only if
   * the program has registered memory already, and has then made its own choice. */
  ibverbs.fork_init();
  is_loaded = true;
  return ncclSuccess;
}

static void list_devices(void) {
  struct ibv_device **list = ibverbs.get_device_list(NULL);
  if (!list) {
    error_system("cannot list the RDMA devices");
    log_info(LOG_INIT | LOG_NET, "NET/IB : %s", error_text());
    return;
  }
  for (int i = 0; i < MAX_DEVICES && list[i]; i++) known[i] = list[i];
  if (known[0]) limit_raise(LIMIT_LOCKED_MEMORY);
  is_listed = true;
}

ncclResult_t ibverbs_load(const char *path, struct ibv_device ***devices) {
  pthread_mutex_lock(&lock);
  ncclResult_t result = is_loaded ? ncclSuccess : load(path);
  if (is_loaded && !is_listed) list_devices();
  *devices = is_listed ? known : &known[MAX_DEVICES];
  pthread_mutex_unlock(&lock);
  return result;
}

static ncclResult_t open_domain(struct ibv_device *device, struct ibv_pd **domain) {
  struct ibv_context *context = ibverbs.open_device(device);
  if (!context) return error_system("cannot open %s", device->name);
  descriptor_own(context->cmd_fd);
  descriptor_own(context->async_fd);
  if (fcntl(context->async_fd, F_SETFL, O_NONBLOCK) != 0)
    return error_system("cannot watch the events of %s", device->name);
  *domain = ibverbs.alloc_pd(context);
  return *domain ? ncclSuccess : error_system("cannot get a protection domain on %s", device->name);
}

ncclResult_t ibverbs_open(struct ibv_device *device, struct ibv_pd **domain) {
  int index = 0;
  while (known[index] != device) index++;
  pthread_mutex_lock(&lock);
  ncclResult_t result = domains[index] ? ncclSuccess : open_domain(device, &domains[index]);
  *domain = domains[index];
  pthread_mutex_unlock(&lock);
  return result;
}

/* The exported function fills in a prefix of today's structure. */
struct ibv_port_attr ibverbs_port(const struct ibv_pd *domain, uint8_t port) {
  struct ibv_port_attr facts = {0};
  if (ibverbs.query_port(domain->context, port, (struct _compat_ibv_port_attr *)&facts) == 0)
    return facts;
  return (struct ibv_port_attr){0};
}
