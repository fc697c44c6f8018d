#include "transport/rails.h"

#include <arpa/inet.h>
#include <string.h>

#include "base/error.h"
#include "base/settings_words.h"

enum { IPV4_AT = 12, LARGEST_MTU = 5 };

/* What speaks for two GIDs reaching each other, weakest first. Their sum ranks pairs. */
enum { MERIT_ALIKE = 1, MERIT_IPV4 = 2, MERIT_ONE_SUBNET = 4, MERIT_ROUTABLE = 8 };

static const uint8_t IPV4_START[IPV4_AT] = {[10] = 0xff, [11] = 0xff};
static const struct gid LINK_LOCAL = {.bytes = {0xfe, 0x80}, .prefix = 10};

bool gid_is_ipv4(const struct gid *gid) {
  return memcmp(gid->bytes, IPV4_START, IPV4_AT) == 0;
}

bool gid_is_within(const struct gid *gid, const struct gid *subnet) {
  for (uint32_t bit = 0; bit < subnet->prefix && bit < 8 * GID_BYTES; bit++) {
    if ((gid->bytes[bit / 8] ^ subnet->bytes[bit / 8]) & 0x80 >> bit % 8) return false;
  }
  return true;
}

struct gid gid_from(int family, const void *address, uint32_t prefix) {
  size_t start = family == AF_INET ? IPV4_AT : 0;
  struct gid gid = {.prefix = (uint8_t)(8 * start + prefix)};
  memcpy(gid.bytes, IPV4_START, start);
  memcpy(gid.bytes + start, address, GID_BYTES - start);
  return gid;
}

bool gid_parse_subnet(struct gid *subnet, const char *text) {
  struct span rest = span_of(text);
  struct span first = span_split(&rest, '/');
  char host[INET6_ADDRSTRLEN];
  text_copy_name(host, sizeof host, first.start, first.length);
  int family = strchr(host, ':') ? AF_INET6 : AF_INET;
  struct in6_addr address;
  int64_t prefix = 0;
  if (inet_pton(family, host, &address) != 1 || rest.length == 0) return false;
  if (!settings_read_count(rest.start, INT32_MAX, &prefix)) return false;
  *subnet = gid_from(family, &address, (uint32_t)prefix);
  return prefix <= (family == AF_INET ? 32 : 128);
}

ncclResult_t rails_check_offer(struct rail_offer *offer) {
  bool is_sound = offer->port_count >= 1 && offer->port_count <= MAX_RAILS &&
                  offer->queue_pairs >= 1 && offer->queue_pairs <= MAX_QUEUE_PAIRS;
  for (uint32_t i = 0; is_sound && i < offer->port_count; i++) {
    struct offered_port *port = &offer->ports[i];
    struct port_facts given = port->facts;
    text_copy_name(port->facts.name, sizeof given.name, given.name, sizeof given.name);
    is_sound = port->gid_count >= 1 && port->gid_count <= MAX_GIDS && given.mtu >= 1 &&
               given.mtu <= LARGEST_MTU;
  }
  return is_sound ? ncclSuccess
                  : error_set(ncclInternalError, "the peer's list of ports is damaged");
}

/* Zero if they cannot talk. InfiniBand addresses by LID, which holds only in its subnet. */
static int merit_of(const struct gid *a, const struct gid *b) {
  if (a->version != b->version || gid_is_ipv4(a) != gid_is_ipv4(b)) return 0;
  bool is_routable = !gid_is_within(a, &LINK_LOCAL) && !gid_is_within(b, &LINK_LOCAL);
  bool has_one_subnet = gid_is_within(a, b) && gid_is_within(b, a);
  if (!a->version && !has_one_subnet) return 0;
  return MERIT_ALIKE + gid_is_ipv4(a) * MERIT_IPV4 + has_one_subnet * MERIT_ONE_SUBNET +
         is_routable * MERIT_ROUTABLE;
}

/* Of equals, the first stays. */
static void try_ports(struct rail *best, int *best_merit, const struct rail_offer *near,
                      uint32_t ours, const struct rail_offer *far, uint32_t theirs) {
  const struct offered_port *a = &near->ports[ours];
  const struct offered_port *b = &far->ports[theirs];
  for (uint32_t i = 0; i < a->gid_count; i++) {
    for (uint32_t j = 0; j < b->gid_count; j++) {
      int merit = merit_of(&a->gids[i], &b->gids[j]);
      if (merit <= *best_merit) continue;
      *best = (struct rail){{ours, a->facts, a->gids[i]}, {theirs, b->facts, b->gids[j]}};
      *best_merit = merit;
    }
  }
}

/* No port is on two rails. A rail that is less likely to work than the first is left out, since
 * it would take the whole link with it. */
static uint32_t match(struct rail rails[MAX_RAILS], const struct rail_offer *near,
                      const struct rail_offer *far) {
  bool is_taken[2][MAX_RAILS] = {0};
  int first_merit = 1;
  uint32_t count = 0;
  for (; count < MAX_RAILS; count++) {
    int merit = 0;
    for (uint32_t i = 0; i < near->port_count; i++) {
      for (uint32_t j = 0; j < far->port_count; j++) {
        if (!is_taken[0][i] && !is_taken[1][j]) try_ports(&rails[count], &merit, near, i, far, j);
      }
    }
    if (merit < first_merit) break;
    first_merit = merit;
    is_taken[0][rails[count].near.offered] = is_taken[1][rails[count].far.offered] = true;
  }
  return count;
}

void rail_describe_end(struct text *text, const struct port_facts *port, const struct gid *gid) {
  char address[INET6_ADDRSTRLEN];
  bool is_ipv4 = gid_is_ipv4(gid);
  inet_ntop(is_ipv4 ? AF_INET : AF_INET6, gid->bytes + (is_ipv4 ? IPV4_AT : 0), address,
            sizeof address);
  text_add(text, "%s:%u GID %u (%s, ", port->name, port->number, gid->index, address);
  if (gid->version) {
    text_add(text, "RoCE v%u)", gid->version);
  } else {
    text_add(text, "LID %u)", port->lid);
  }
}

ncclResult_t rails_find(struct rail rails[MAX_RAILS], uint32_t *count,
                        const struct rail_offer *near, const struct rail_offer *far, bool leads) {
  *count = leads ? match(rails, near, far) : match(rails, far, near);
  for (uint32_t i = 0; !leads && i < *count; i++)
    rails[i] = (struct rail){rails[i].far, rails[i].near};
  if (*count > 0) return ncclSuccess;
  char buffer[256];
  struct text text = text_begin(buffer, sizeof buffer);
  rail_describe_end(&text, &near->ports->facts, near->ports->gids);
  text_add(&text, " against ");
  rail_describe_end(&text, &far->ports->facts, far->ports->gids);
  bool is_infiniband = !near->ports->gids->version && !far->ports->gids->version;
  return error_set(ncclSystemError, "%s: %s",
                   is_infiniband ? "the ports are in different InfiniBand subnets"
                                 : "no two GIDs have the same family and version",
                   buffer);
}

bool rail_is_global(const struct rail *rail) {
  return rail->near.gid.version || rail->near.port.needs_header || rail->far.port.needs_header;
}

uint8_t rail_mtu(const struct rail *rail) {
  return rail->near.port.mtu < rail->far.port.mtu ? rail->near.port.mtu : rail->far.port.mtu;
}

void rail_describe(struct text *text, const struct rail *rail) {
  rail_describe_end(text, &rail->near.port, &rail->near.gid);
  text_add(text, " to ");
  rail_describe_end(text, &rail->far.port, &rail->far.gid);
  text_add(text, ", MTU %d", 128 << rail_mtu(rail));
}
