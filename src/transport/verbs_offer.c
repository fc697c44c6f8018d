/* Reads the addresses of a rank's ports. They are read for each link, since they follow those of
 * the network interfaces, which may change while a job runs. */
#include <ifaddrs.h>
#include <string.h>

#include "os/address.h"
#include "os/ibverbs.h"
#include "transport/rails.h"

enum { INFINIBAND_PREFIX = 64 };

static struct gid gid_of(const struct sockaddr *source) {
  union address address = address_from(source);
  return gid_from(source->sa_family, address_host(&address).start, 0);
}

/* An address whose interface is in another network namespace is a subnet of its own. */
static uint8_t find_prefix(const struct gid *gid, const struct ifaddrs *interfaces) {
  for (const struct ifaddrs *each = interfaces; each; each = each->ifa_next) {
    int family = each->ifa_addr && each->ifa_netmask ? each->ifa_addr->sa_family : AF_UNSPEC;
    if (family != AF_INET && family != AF_INET6) continue;
    if (memcmp(gid_of(each->ifa_addr).bytes, gid->bytes, GID_BYTES) != 0) continue;
    struct gid mask = gid_of(each->ifa_netmask);
    int bits = mask.prefix;
    for (int i = mask.prefix / 8; i < GID_BYTES; i++) bits += __builtin_popcount(mask.bytes[i]);
    return (uint8_t)bits;
  }
  return 8 * GID_BYTES;
}

/* False for an empty entry, and for one that a container may not see. */
static bool read_gid(struct gid *gid, const struct nic *nic, int index) {
  static const uint8_t EMPTY[GID_BYTES];
  struct ibv_gid_entry entry;
  if (ibverbs.query_gid(nic->domain->context, nic->port, (uint32_t)index, &entry, 0, sizeof entry))
    return false;
  *gid = (struct gid){.index = (uint8_t)index, .prefix = INFINIBAND_PREFIX};
  if (nic->layer == LAYER_ROCE) gid->version = entry.gid_type == IBV_GID_TYPE_ROCE_V2 ? 2 : 1;
  memcpy(gid->bytes, entry.gid.raw, GID_BYTES);
  return memcmp(gid->bytes, EMPTY, GID_BYTES) != 0;
}

static bool is_allowed(const struct gid *gid, const struct verbs_settings *settings,
                       const struct gid *range) {
  if (!gid->version) return gid->index == 0;
  if (settings->gid_index >= 0) return gid->index == settings->gid_index;
  int family = gid_is_ipv4(gid) ? AF_INET : AF_INET6;
  return gid->version == settings->roce_version && gid_is_within(gid, range) &&
         (settings->family == AF_UNSPEC || settings->family == family);
}

static ncclResult_t report_no_gid(const struct nic *nic, const struct verbs_settings *settings,
                                  const char *present) {
  if (settings->gid_index >= 0) {
    return error_set(ncclSystemError, "NCCL_IB_GID_INDEX=%d names no GID of %s:%u, which has%s",
                     (int)settings->gid_index, nic->name, nic->port, present);
  }
  return error_set(
      ncclSystemError,
      "%s:%u has no GID that fits NCCL_IB_ROCE_VERSION_NUM=%d, NCCL_IB_ADDR_FAMILY and "
      "NCCL_IB_ADDR_RANGE; it has%s",
      nic->name, nic->port, settings->roce_version, present);
}

static ncclResult_t offer_port(struct offered_port *offered, const struct nic *nic,
                               const struct verbs_settings *settings, const struct gid *range,
                               const struct ifaddrs *interfaces) {
  struct ibv_port_attr port = ibverbs_port(nic->domain, nic->port);
  if (port.state != IBV_PORT_ACTIVE)
    return error_set(ncclSystemError, "%s:%u is no longer active", nic->name, nic->port);
  memcpy(offered->facts.name, nic->name, sizeof nic->name);
  offered->facts.lid = port.lid;
  offered->facts.number = nic->port;
  offered->facts.mtu = (uint8_t)port.active_mtu;
  offered->facts.needs_header = (port.flags & IBV_QPF_GRH_REQUIRED) != 0;
  char buffer[192];
  struct text present = text_begin(buffer, sizeof buffer);
  for (int index = 0; index < port.gid_tbl_len && index <= UINT8_MAX; index++) {
    struct gid gid;
    if (!read_gid(&gid, nic, index)) continue;
    text_add(&present, "%s %d (IPv%d, v%u)", present.length ? "," : "", index,
             gid_is_ipv4(&gid) ? 4 : 6, gid.version);
    if (offered->gid_count == MAX_GIDS || !is_allowed(&gid, settings, range)) continue;
    if (gid.version) gid.prefix = find_prefix(&gid, interfaces);
    offered->gids[offered->gid_count++] = gid;
  }
  if (offered->gid_count > 0) return ncclSuccess;
  return report_no_gid(nic, settings, present.length ? buffer : " none");
}

/* A port without a usable GID is left out, as long as another has one. */
ncclResult_t verbs_offer(struct rail_offer *offer, const struct nics *nics) {
  const struct verbs_settings *settings = nics->settings;
  struct gid range = {0};
  if (settings->range[0] && !gid_parse_subnet(&range, settings->range)) {
    return error_set(ncclInvalidUsage, "NCCL_IB_ADDR_RANGE=%s is not a subnet like 10.0.0.0/16",
                     settings->range);
  }
  struct ifaddrs *interfaces = NULL;
  if (getifaddrs(&interfaces) != 0) return error_system("cannot list the network interfaces");
  memset(offer, 0, sizeof *offer);
  offer->queue_pairs = (uint32_t)settings->queue_pairs;
  ncclResult_t result = ncclSuccess;
  for (uint32_t i = 0; i < nics->count; i++) {
    struct offered_port *port = &offer->ports[offer->port_count];
    result = offer_port(port, &nics->list[i], settings, &range, interfaces);
    port->facts.nic = (uint8_t)i;
    offer->port_count += result == ncclSuccess;
  }
  freeifaddrs(interfaces);
  return offer->port_count > 0 ? ncclSuccess : result;
}
