/* The census of ranks whose profiles say anything, and the plans that follow from it. */
#include "comm/census.h"

#include <stdlib.h>
#include <string.h>

#include "collectives/transfer_plan.h"
#include "comm/rdma.h"
#include "stage.h"

/* Enough for teams on one host. */
enum { MOST_RANKS = 24 };

static void receive_profile(struct profile *profile, uint32_t rank) {
  *profile = (struct profile){.host = stage_pick(4), .host_name = "node"};
  if (stage_pick(2)) {
    profile->gpu = (struct gpu_facts){.id = 1 + rank / 2, .multiprocessors = 132};
    profile->spot = (struct spot){1 + rank, stage_pick(256)};
    profile->rdma = (struct rdma_facts){.speed = 400000, .layer = LAYER_ROCE};
  }
  stage_spoil(profile, sizeof *profile);
}

static void check_plan(const struct plan *plan) {
  REQUIRE(plan->channels >= 1 && plan->channels <= MAX_CHANNELS);
}

static ncclResult_t take_census(struct ncclComm *comm) {
  struct census census;
  ncclResult_t result = census_take(comm, &census);
  place_free(&comm->place);
  TRY(result);
  check_plan(&comm->plan);
  REQUIRE(comm->peers.count <= comm->plan.most_peers);
  struct plan plans[FABRIC_COUNT];
  transfer_plan(plans, &census, census.fullest_host, &comm->settings);
  for (int fabric = 0; fabric < FABRIC_COUNT; fabric++) check_plan(&plans[fabric]);
  return rdma_settle(comm);
}

/* A rank would wait for ever for a peer that does not list it. */
static void check_at_peer(const struct ncclComm *comm, uint32_t rank) {
  REQUIRE(rank < comm->ranks && rank != comm->rank);
  struct ncclComm peer = {
      .rank = rank, .ranks = comm->ranks, .settings = comm->settings, .profiles = comm->profiles};
  REQUIRE(take_census(&peer) == ncclSuccess);
  REQUIRE(memcmp(&peer.plan.shape, &comm->plan.shape, sizeof peer.plan.shape) == 0);
  bool lists_us = false;
  for (uint32_t i = 0; i < peer.peers.count; i++) lists_us |= peer.peers.ranks[i] == comm->rank;
  REQUIRE(lists_us);
  char address[ADDRESS_TEXT_BYTES];
  stage_check_text(contact_text(&comm->profiles[rank].contact, address));
  stage_check_text(comm->profiles[rank].host_name);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  stage_begin(data, size, NULL);
  struct ncclComm comm = {.ranks = 1 + stage_pick(MOST_RANKS)};
  comm.rank = stage_pick(comm.ranks);
  uint32_t algorithms = 1 + stage_pick((1 << ALGORITHM_COUNT) - 1);
  for (int collective = 0; collective < COLLECTIVE_COUNT; collective++) {
    comm.settings.algorithms[collective] = algorithms;
    comm.settings.protocols[collective] = (1 << PROTOCOL_COUNT) - 1;
  }
  comm.profiles = calloc(comm.ranks, sizeof *comm.profiles);
  for (uint32_t rank = 0; rank < comm.ranks; rank++) receive_profile(&comm.profiles[rank], rank);
  ncclResult_t result = take_census(&comm);
  stage_check_result(result);
  if (result == ncclSuccess && comm.peers.count > 0)
    check_at_peer(&comm, comm.peers.ranks[stage_pick(comm.peers.count)]);
  free(comm.profiles);
  return 0;
}
