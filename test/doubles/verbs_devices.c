/* The stand-in's devices, ports and addresses. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>

#include "verbs_parts.h"

#undef ibv_query_port

struct stand_in stand_in;

static struct ibv_device devices[STAND_IN_MOST_NICS];
static struct ibv_context contexts[STAND_IN_MOST_NICS];

/* The first device's. Each counts once in its `async_fd`. */
static struct ibv_async_event events[16];
static size_t events_raised;
static size_t events_read;

int ibv_fork_init(void) {
  return 0;
}

struct ibv_device **ibv_get_device_list(int *num_devices) {
  static struct ibv_device *list[STAND_IN_MOST_NICS + 1];
  const char *names = getenv("STAND_IN_NICS");
  if (names && *names == '!') {
    errno = ENOMEM;
    return NULL;
  }
  int count = 0;
  for (; names && *names && count < STAND_IN_MOST_NICS; count++) {
    size_t length = strcspn(names, ",");
    snprintf(devices[count].name, sizeof devices->name, "%.*s", (int)length, names);
    bool is_efa = strncmp(names, "efa", strlen("efa")) == 0;
    devices[count].transport_type = is_efa ? IBV_TRANSPORT_UNSPECIFIED : IBV_TRANSPORT_IB;
    list[count] = &devices[count];
    names += length + (names[length] == ',');
  }
  if (num_devices) *num_devices = count;
  return list;
}

struct ibv_context *ibv_open_device(struct ibv_device *device) {
  struct ibv_context *context = &contexts[device - devices];
  context->device = device;
  context->cmd_fd = -1;
  context->async_fd = eventfd(0, EFD_CLOEXEC | EFD_SEMAPHORE);
  context->ops.poll_cq = queue_poll;
  context->ops.post_send = queue_post_send;
  context->ops.post_recv = queue_post_receive;
  return context;
}

void stand_in_raise(enum ibv_event_type type, int port) {
  struct ibv_async_event event = {.event_type = type, .element.port_num = port};
  pthread_mutex_lock(&nic_lock);
  if (type == IBV_EVENT_QP_FATAL) event.element.qp = stand_in.latest_pair;
  events[events_raised++] = event;
  pthread_mutex_unlock(&nic_lock);
  COUNT(open_events, 1);
  eventfd_write(contexts->async_fd, 1);
}

int ibv_get_async_event(struct ibv_context *context, struct ibv_async_event *event) {
  eventfd_t one;
  if (eventfd_read(context->async_fd, &one) != 0) return -1;
  pthread_mutex_lock(&nic_lock);
  *event = events[events_read++];
  pthread_mutex_unlock(&nic_lock);
  return 0;
}

void ibv_ack_async_event(struct ibv_async_event *) {
  COUNT(open_events, -1);
}

int device_index(const struct ibv_context *context) {
  return (int)(context->device - devices);
}

struct ibv_pd *ibv_alloc_pd(struct ibv_context *context) {
  static struct ibv_pd domains[STAND_IN_MOST_NICS];
  domains[device_index(context)].context = context;
  return &domains[device_index(context)];
}

static bool is_named(const struct ibv_context *context, const char *start) {
  return strncmp(context->device->name, start, strlen(start)) == 0;
}

static bool is_on_infiniband(const struct ibv_context *context) {
  return is_named(context, "ib") || is_named(context, "old");
}

struct ibv_port_attr device_port(const struct ibv_context *context) {
  enum { ONE_WIRE = 1, FOUR_WIRES = 2, EDR = 32 };
  bool is_infiniband = is_on_infiniband(context);
  uint8_t layer = is_infiniband ? IBV_LINK_LAYER_INFINIBAND : IBV_LINK_LAYER_ETHERNET;
  return (struct ibv_port_attr){
      .state = is_named(context, "down") ? IBV_PORT_DOWN : IBV_PORT_ACTIVE,
      .active_mtu = is_named(context, "slow") ? IBV_MTU_1024 : IBV_MTU_4096,
      .gid_tbl_len = 8,
      .lid = (uint16_t)(is_infiniband ? 100 + device_index(context) : 0),
      .active_width = is_named(context, "slow") ? ONE_WIRE : FOUR_WIRES,
      .active_speed = EDR,
      .link_layer = is_named(context, "old") ? IBV_LINK_LAYER_UNSPECIFIED : layer};
}

int ibv_query_port(struct ibv_context *context, uint8_t port_num,
                   struct _compat_ibv_port_attr *port_attr) {
  if (is_named(context, "gone")) return EIO;
  if (port_num != 1) return EINVAL;
  *(struct ibv_port_attr *)port_attr = device_port(context);
  return 0;
}

static union ibv_gid gid_at(const struct ibv_context *context, uint32_t index) {
  union ibv_gid link_local = {.raw = {0xfe, 0x80}};
  union ibv_gid ipv4 = {.raw = {[10] = 0xff, 0xff, 192, 0, 2}};
  union ibv_gid gid = index < 2 ? link_local : ipv4;
  gid.raw[15] = (uint8_t)(device_index(context) + 1);
  return gid;
}

int _ibv_query_gid_ex(struct ibv_context *context, uint32_t port_num, uint32_t gid_index,
                      struct ibv_gid_entry *entry, uint32_t flags, size_t entry_size) {
  if (port_num != 1 || flags || entry_size != sizeof *entry) return EINVAL;
  bool is_infiniband = is_on_infiniband(context);
  if (gid_index > (is_infiniband ? 0 : CARRYING_GID)) return ENODATA;
  enum ibv_gid_type roce = gid_index % 2 ? IBV_GID_TYPE_ROCE_V2 : IBV_GID_TYPE_ROCE_V1;
  *entry = (struct ibv_gid_entry){.gid = gid_at(context, gid_index),
                                  .gid_type = is_infiniband ? IBV_GID_TYPE_IB : roce};
  return 0;
}

bool device_is_addressed(const struct ibv_context *context, const struct ibv_ah_attr *address) {
  if (is_on_infiniband(context)) return address->dlid == device_port(context).lid;
  union ibv_gid own = gid_at(context, CARRYING_GID);
  return address->is_global && address->grh.sgid_index == CARRYING_GID &&
         address->grh.hop_limit > 0 && memcmp(own.raw, address->grh.dgid.raw, sizeof own.raw) == 0;
}

const char *ibv_wc_status_str(enum ibv_wc_status status) {
  return status == IBV_WC_RETRY_EXC_ERR ? "transport retry counter exceeded" : "another error";
}
