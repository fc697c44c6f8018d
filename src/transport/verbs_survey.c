/* Finds the host's RDMA ports. */
#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "base/name_list.h"
#include "os/ibverbs.h"
#include "transport/nics.h"

/* Both codes have one bit set, whose place is the index here. */
static uint32_t speed_of(const struct ibv_port_attr *port) {
  static const uint32_t WIRES[] = {1, 4, 8, 12, 2};
  static const uint32_t MBITS[] = {2500, 5000, 10000, 10000, 14000, 25000, 50000, 100000};
  int width = __builtin_ffs(port->active_width & 0x1f);
  int speed = __builtin_ffs(port->active_speed);
  return width && speed ? WIRES[width - 1] * MBITS[speed - 1] : 0;
}

static enum link_layer layer_of(const struct ibv_port_attr *port) {
  if (port->state != IBV_PORT_ACTIVE) return LAYER_NONE;
  return port->link_layer == IBV_LINK_LAYER_ETHERNET ? LAYER_ROCE : LAYER_INFINIBAND;
}

/* Returns how far the device got. */
static enum lack add_ports(struct nics *nics, struct ibv_device *device) {
  /* iWARP and EFA have no reliable queue pairs that connect this way. */
  if (device->transport_type != IBV_TRANSPORT_IB) return LACK_KIND;
  struct nic nic = {0};
  if (ibverbs_open(device, &nic.domain) != ncclSuccess) {
    log_info(LOG_INIT | LOG_NET, "NET/IB : %s", error_text());
    return LACK_ACCESS;
  }
  text_copy_name(nic.name, sizeof nic.name, device->name, sizeof device->name);
  const char *list = nics->settings->devices;
  enum lack lack = LACK_SELECTION;
  for (nic.port = 1; nic.port < UINT8_MAX && nics->count < MAX_NICS; nic.port++) {
    struct ibv_port_attr port = ibverbs_port(nic.domain, nic.port);
    if (port.state == IBV_PORT_NOP) return nic.port == 1 ? LACK_ACCESS : lack;
    if (list[0] && !name_list_selects(list, nic.name, nic.port)) continue;
    lack = LACK_ACTIVE_PORT;
    nic.layer = layer_of(&port);
    nic.speed = speed_of(&port);
    if (nic.layer != LAYER_NONE) nics->list[nics->count++] = nic;
  }
  return lack;
}

/* The same order on hosts that are alike, so that their nth ports are on one rail. */
static int compare_names(const void *one, const void *other) {
  const struct nic *a = one;
  const struct nic *b = other;
  int order = strverscmp(a->name, b->name);
  return order ? order : a->port - b->port;
}

enum lack verbs_survey(struct nics *nics) {
  struct ibv_device **devices = NULL;
  if (ibverbs_load(nics->settings->library, &devices) != ncclSuccess) {
    log_info(LOG_INIT | LOG_NET, "NET/IB : %s", error_text());
    return nics_lack_if_present(LACK_LIBRARY);
  }
  if (!*devices) return nics_lack_if_present(LACK_ACCESS);
  enum lack lack = LACK_HARDWARE;
  for (; *devices; devices++) {
    enum lack reached = add_ports(nics, *devices);
    if (reached > lack) lack = reached;
  }
  qsort(nics->list, nics->count, sizeof *nics->list, compare_names);
  return nics->count > 0 ? LACK_NOTHING : lack;
}
