// Which NICs a rank takes, and which of their addresses two ranks pair.
#include <gtest/gtest.h>

#include <cstring>

extern "C" {
#include "base/error.h"
#include "transport/rails.h"
}

namespace {

using Addresses = std::vector<std::string>;

// Each address is "10.0.0.1/24", and RoCE v2 unless `version` says otherwise.
rail_offer offer_of(const std::vector<Addresses> &ports, uint8_t version = 2) {
  rail_offer made{};
  made.queue_pairs = 1;
  for (const Addresses &addresses : ports) {
    auto &port = made.ports[made.port_count++];
    port.facts.mtu = 5;
    for (const std::string &address : addresses) {
      gid &entry = port.gids[port.gid_count];
      EXPECT_TRUE(gid_parse_subnet(&entry, address.c_str())) << address;
      entry.index = port.gid_count++;
      entry.version = version;
    }
  }
  return made;
}

std::string name_of(const rail_end &end) {
  return std::to_string(end.offered) + "." + std::to_string(end.gid.index);
}

// "port.gid-port.gid " for each rail. Both ends must find the same.
std::string pairing(const rail_offer &a, const rail_offer &b) {
  rail ours[MAX_RAILS];
  rail theirs[MAX_RAILS];
  uint32_t count = 0;
  uint32_t their_count = 0;
  if (rails_find(ours, &count, &a, &b, true) != ncclSuccess) return error_text();
  EXPECT_EQ(rails_find(theirs, &their_count, &b, &a, false), ncclSuccess);
  EXPECT_EQ(count, their_count);
  std::string text;
  for (uint32_t i = 0; i < count; i++) {
    EXPECT_EQ(name_of(ours[i].near), name_of(theirs[i].far));
    EXPECT_EQ(name_of(ours[i].far), name_of(theirs[i].near));
    text += name_of(ours[i].near) + "-" + name_of(ours[i].far) + " ";
  }
  return text;
}

TEST(Rails, PreferRoutableThenOneSubnetThenIpv4) {
  rail_offer own = offer_of({{"fe80::1/64", "fd00::1/64", "172.17.0.1/16", "10.0.0.1/25"}});
  EXPECT_EQ(pairing(own, offer_of({{"fe80::2/64", "10.0.0.2/25", "fd00::2/64"}})), "0.3-0.1 ");
  EXPECT_EQ(pairing(own, offer_of({{"fe80::2/64", "10.0.0.130/25", "fd00::2/64"}})), "0.1-0.2 ");
  EXPECT_EQ(pairing(own, offer_of({{"fe80::2/64", "fd01::2/64"}})), "0.1-0.1 ");
  EXPECT_EQ(pairing(own, offer_of({{"fe80::2/64"}})), "0.0-0.0 ");
}

TEST(Rails, FollowSubnetsAcrossPortsAndLeaveDoubtfulOnesOut) {
  rail_offer own = offer_of({{"10.0.0.1/24"}, {"10.0.1.1/24"}});
  EXPECT_EQ(pairing(own, offer_of({{"10.0.1.2/24"}, {"10.0.0.2/24"}})), "0.0-1.0 1.0-0.0 ");
  EXPECT_EQ(pairing(own, offer_of({{"10.0.1.2/24"}, {"10.0.7.2/24"}})), "1.0-0.0 ");
  EXPECT_EQ(pairing(own, offer_of({{"10.1.0.2/31"}, {"10.1.1.2/31"}})), "0.0-0.0 1.0-1.0 ");
}

TEST(Rails, NeedOneFamilyAndVersion) {
  rail_offer own = offer_of({{"10.0.0.1/24"}});
  EXPECT_NE(pairing(own, offer_of({{"fd00::2/64"}})).find("fd00::2"), std::string::npos);
  EXPECT_NE(pairing(own, offer_of({{"10.0.0.2/24"}}, 1)).find("RoCE v1"), std::string::npos);
}

TEST(Rails, InfinibandNeedsTheGlobalHeaderOnlyOnDemand) {
  auto is_global = [](const char *address, bool demands) {
    rail_offer near = offer_of({{"fe80::1/64"}}, 0);
    rail_offer far = offer_of({{address}}, 0);
    far.ports->facts.needs_header = demands;
    rail rails[MAX_RAILS];
    uint32_t count = 0;
    EXPECT_EQ(rails_find(rails, &count, &near, &far, true), ncclSuccess);
    return rail_is_global(rails);
  };
  EXPECT_FALSE(is_global("fe80::2/64", false));
  EXPECT_TRUE(is_global("fe80::2/64", true));
}

TEST(Rails, InfinibandStaysWithinASubnet) {
  rail_offer own = offer_of({{"fe80::1/64"}}, 0);
  EXPECT_EQ(pairing(own, offer_of({{"fe80:0:0:1::2/64"}, {"fe80::2/64"}}, 0)), "0.0-1.0 ");
  EXPECT_NE(pairing(own, offer_of({{"fe80:0:0:1::2/64"}}, 0)).find("different InfiniBand subnets"),
            std::string::npos);
}

TEST(Rails, RefuseDamagedOffersAndSubnets) {
  for (auto damage : std::vector<void (*)(rail_offer &)>{
           [](rail_offer &o) { o.port_count = 0; },
           [](rail_offer &o) { o.port_count = MAX_RAILS + 1; },
           [](rail_offer &o) { o.queue_pairs = MAX_QUEUE_PAIRS + 1; },
           [](rail_offer &o) { o.ports->gid_count = MAX_GIDS + 1; },
           [](rail_offer &o) { o.ports->facts.mtu = 6; }}) {
    rail_offer given = offer_of({{"10.0.0.1/24"}});
    memset(given.ports->facts.name, 'x', NIC_NAME_BYTES);
    EXPECT_EQ(rails_check_offer(&given), ncclSuccess);
    EXPECT_EQ(strlen(given.ports->facts.name), NIC_NAME_BYTES - 1U);
    damage(given);
    EXPECT_EQ(rails_check_offer(&given), ncclInternalError);
  }
  gid subnet;
  for (const char *bad : {"", "10.0.0.0", "10.0.0.0/33", "10.0.0/8", "fd00::/129", "fd00::/x"})
    EXPECT_FALSE(gid_parse_subnet(&subnet, bad)) << bad;
}

// The ports are named "a", "b" and so on.
std::string share_of(const std::vector<distance> &distances, uint32_t turn, uint32_t sharers) {
  nics all{};
  for (distance each : distances) {
    all.list[all.count] = {nullptr, {char('a' + all.count)}, 1, LAYER_ROCE, uint8_t(each), 100};
    all.count++;
  }
  nics_keep_best(&all);
  nics_keep_share(&all, turn, sharers);
  std::string names;
  for (uint32_t i = 0; i < all.count; i++) names += all.list[i].name;
  return names;
}

TEST(Nics, SilenceCountsAgainstItsHostAndThenAgainstARankThatReachesNobody) {
  nics ports{};
  nics_note_silence(&ports, 1);
  EXPECT_NE(nics_foresee_silence(&ports, 1), nullptr);
  EXPECT_EQ(nics_foresee_silence(&ports, 3), nullptr);
  nics_note_silence(&ports, 2);
  EXPECT_NE(nics_foresee_silence(&ports, 3), nullptr);
  nics_note_success(&ports);
  EXPECT_EQ(nics_foresee_silence(&ports, 3), nullptr);
}

TEST(Nics, RanksShareTheNearestOut) {
  const std::vector<distance> two_near = {DISTANCE_SYS, DISTANCE_PXB, DISTANCE_PHB, DISTANCE_PXB};
  EXPECT_EQ(share_of(two_near, 0, 1), "bd");
  EXPECT_EQ(share_of(two_near, 1, 2), "d");
  EXPECT_EQ(share_of(two_near, 2, 3), "b");
  const std::vector<distance> alike(8, DISTANCE_SYS);
  EXPECT_EQ(share_of(alike, 0, 1), "abcd");
  EXPECT_EQ(share_of(alike, 1, 3), "beh");
  EXPECT_EQ(share_of({}, 0, 1), "");
}

}  // namespace
