/* The offers of RDMA ports at the two ends of a link, and the rails that each end finds. */
#include <string.h>

#include "base/error.h"
#include "stage.h"
#include "transport/rails.h"

static struct gid make_gid(uint32_t index) {
  static const uint8_t ADDRESSES[][GID_BYTES] = {{10, 0, 0, 1}, {10, 1}, {0xfe, 0x80}, {0xfd}};
  uint32_t choice = stage_pick(4);
  struct gid gid = gid_from(choice < 2 ? AF_INET : AF_INET6, ADDRESSES[choice], 24);
  gid.index = (uint8_t)index;
  gid.version = (uint8_t)stage_pick(3);
  return gid;
}

static ncclResult_t receive_offer(struct rail_offer *offer) {
  *offer = (struct rail_offer){.port_count = 1 + stage_pick(MAX_RAILS), .queue_pairs = 1};
  for (struct offered_port *port = offer->ports; port < offer->ports + offer->port_count; port++) {
    port->facts = (struct port_facts){.name = "mlx5_0", .number = 1, .mtu = 5};
    port->gid_count = (uint8_t)(1 + stage_pick(3));
    for (uint32_t i = 0; i < port->gid_count; i++) port->gids[i] = make_gid(i);
  }
  stage_spoil(offer, sizeof *offer);
  return rails_check_offer(offer);
}

static void check_rail(const struct rail *ours, const struct rail *theirs) {
  REQUIRE(ours->near.offered == theirs->far.offered && ours->far.offered == theirs->near.offered);
  REQUIRE(memcmp(&ours->near.gid, &theirs->far.gid, sizeof ours->near.gid) == 0);
  char buffer[256];
  struct text text = text_begin(buffer, sizeof buffer);
  rail_describe(&text, ours);
  stage_check_text(buffer);
}

static ncclResult_t find_rails(void) {
  struct rail_offer near;
  struct rail_offer far;
  TRY(receive_offer(&near));
  TRY(receive_offer(&far));
  struct rail ours[MAX_RAILS];
  struct rail theirs[MAX_RAILS];
  uint32_t our_count;
  uint32_t their_count;
  ncclResult_t result = rails_find(ours, &our_count, &near, &far, true);
  REQUIRE(rails_find(theirs, &their_count, &far, &near, false) == result);
  REQUIRE(our_count == their_count && our_count <= MAX_RAILS);
  for (uint32_t i = 0; i < our_count; i++) check_rail(&ours[i], &theirs[i]);
  return result;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  stage_begin(data, size, NULL);
  stage_check_result(find_rails());
  return 0;
}
