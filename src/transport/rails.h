/* A rail joins a port of one rank to a port of another. Each rank offers its ports with their
 * addresses, and both derive the same rails from the two offers. */
#pragma once

#include "base/text.h"
#include "transport/nics.h"

enum { MAX_GIDS = 16, GID_BYTES = 16 };

/* An IPv6 address, an IPv4 address mapped into one, or InfiniBand's subnet prefix and port id. */
struct gid {
  uint8_t bytes[GID_BYTES];
  uint8_t index;   /* in the port's table */
  uint8_t version; /* of RoCE; zero on InfiniBand */
  uint8_t prefix;  /* the subnet's bits, of all 128 */
};

struct port_facts {
  char name[NIC_NAME_BYTES];
  uint16_t lid;
  uint8_t number;
  uint8_t nic;          /* its index among those of the rank that offers it */
  uint8_t mtu;          /* enum ibv_mtu */
  uint8_t needs_header; /* the global route header, even on InfiniBand */
};

/* Plain bytes that travel. */
struct rail_offer {
  uint32_t port_count;
  uint32_t queue_pairs; /* wished for on each rail */
  struct offered_port {
    struct port_facts facts;
    uint8_t gid_count;
    struct gid gids[MAX_GIDS];
  } ports[MAX_RAILS];
};

struct rail_end {
  uint32_t offered; /* its index in the offer */
  struct port_facts port;
  struct gid gid;
};

struct rail {
  struct rail_end near;
  struct rail_end far;
};

/* Describes the rank's ports, with the GIDs that the settings allow. Only in a build with verbs. */
ncclResult_t verbs_offer(struct rail_offer *offer, const struct nics *nics);

/* Refuses an offer that no correct peer makes, and makes the names in it safe to print. */
ncclResult_t rails_check_offer(struct rail_offer *offer);

/* Finds at least one rail. `leads` is true at one end. */
ncclResult_t rails_find(struct rail rails[MAX_RAILS], uint32_t *count,
                        const struct rail_offer *near, const struct rail_offer *far, bool leads);

/* Whether packets need the global route header, or LIDs are enough. */
bool rail_is_global(const struct rail *rail);

/* The smaller of the two ports'. */
uint8_t rail_mtu(const struct rail *rail);

/* "mlx5_0:1 GID 3 (10.0.0.1, RoCE v2) to mlx5_1:1 GID 3 (10.0.0.2, RoCE v2), MTU 4096" */
void rail_describe(struct text *text, const struct rail *rail);

/* "mlx5_0:1 GID 3 (10.0.0.1, RoCE v2)" */
void rail_describe_end(struct text *text, const struct port_facts *port, const struct gid *gid);

bool gid_is_ipv4(const struct gid *gid);
bool gid_is_within(const struct gid *gid, const struct gid *subnet);

/* `address` is a struct in_addr or in6_addr, and `prefix` counts its bits. */
struct gid gid_from(int family, const void *address, uint32_t prefix);

/* "10.0.0.0/16" or "fd00::/8". */
bool gid_parse_subnet(struct gid *subnet, const char *text);
