#include "comm/mail.h"

#include <stdlib.h>

#include "base/error.h"
#include "collectives/transfer_plan.h"
#include "device/courier.h"
#include "host/courier.h"
#include "os/descriptor.h"

/* Links among all pairs grow with the square of a host's ranks. GPU ranks are few on a host, and
 * could not make such links later without waiting for the GPU. */
enum { MOST_RANKS_LINKED_IN_INIT = 32 };

bool mail_is_near(const struct ncclComm *comm, uint32_t rank) {
  return comm->profiles[rank].host == comm->profiles[comm->rank].host;
}

bool mail_links_in_init(const struct ncclComm *comm, uint32_t rank) {
  return mail_is_near(comm, rank) && !comm->mail->links_host_late;
}

/* Returns how many lanes the executor keeps. A pair on one host may end up on any fabric. */
static uint32_t place_pairs(const struct ncclComm *comm) {
  struct mail *mail = comm->mail;
  uint64_t widest = 0;
  for (int fabric = 0; fabric < FABRIC_COUNT; fabric++)
    widest = larger(widest, mail->plans[fabric].channels);
  uint32_t kept = 0;
  for (uint32_t rank = 0; rank < comm->ranks; rank++) {
    mail->pairs[rank].control = -1;
    mail->pairs[rank].first_kept = kept;
    kept += mail_is_near(comm, rank) ? (uint32_t)widest : mail->plans[FABRIC_NETWORK].channels;
  }
  mail->pairs[comm->rank].state = PAIR_LINKED;
  return kept;
}

static ncclResult_t open_courier(struct ncclComm *comm, uint32_t kept, uint32_t block_limit) {
  struct mail *mail = comm->mail;
  struct link_shape shapes[FABRIC_COUNT];
  for (int fabric = 0; fabric < FABRIC_COUNT; fabric++) shapes[fabric] = mail->plans[fabric].shape;
  bool checks_data = mail->plans->checks_data;
  if (!ON_GPU(comm->gpu))
    return host_courier_open(&mail->host, shapes, kept, comm_status(comm), checks_data);
  struct courier_setup setup = {.device = comm->device,
                                .shapes = shapes,
                                .kept = kept,
                                .checks_data = checks_data,
                                .block_limit = block_limit,
                                .most_blocks = (uint32_t)comm->settings.max_channels,
                                .status = (struct status *)comm->status.executor};
  return device_courier_open(&mail->device, &setup);
}

ncclResult_t mail_open(struct ncclComm *comm, const struct census *census) {
  struct mail *mail = comm->mail = calloc(1, sizeof *mail);
  if (mail) mail->pairs = calloc(comm->ranks, sizeof *mail->pairs);
  if (!mail || !mail->pairs) return error_system("cannot allocate memory");
  uint32_t host_ranks = 0;
  for (uint32_t rank = 0; rank < comm->ranks; rank++) host_ranks += mail_is_near(comm, rank);
  mail->links_host_late = host_ranks > MOST_RANKS_LINKED_IN_INIT && census->gpu_ranks == 0;
  mail->links_late = mail->links_host_late || host_ranks < comm->ranks;
  transfer_plan(mail->plans, census, host_ranks, &comm->settings);
  uint32_t kept = place_pairs(comm);
  TRY(manifest_open(&mail->sorter, comm->ranks));
  return open_courier(comm, kept, census->block_limit);
}

void mail_hang_up(struct ncclComm *comm) {
  for (uint32_t rank = 0; comm->mail && comm->mail->pairs && rank < comm->ranks; rank++)
    descriptor_close(&comm->mail->pairs[rank].control);
}

void mail_close(struct ncclComm *comm) {
  struct mail *mail = comm->mail;
  if (!mail) return;
  if (LOCKSTEP_CUDA && mail->device) device_courier_close(mail->device);
  host_courier_close(mail->host);
  manifest_close(&mail->sorter);
  for (uint32_t rank = 0; mail->pairs && rank < comm->ranks; rank++)
    transport_close(&mail->pairs[rank].connection);
  free(mail->pairs);
  free(mail);
}

/* Fills in what depends on the links, and says whether the proxy moves any of them. */
static bool address(struct mail *mail) {
  struct manifest *manifest = &mail->sorter.manifest;
  bool needs_proxy = false;
  for (uint32_t i = 0; i < manifest->route_count; i++) {
    struct route *route = &manifest->routes[i];
    const struct pair *pair = &mail->pairs[route->rank];
    const struct transport *transport = pair->connection.transport;
    needs_proxy |= transport && transport->progress;
    route->ends = pair->connection.ends;
    route->fabric = transport ? transport->fabric : FABRIC_GPU;
    route->first_kept = pair->first_kept;
    route->first_lane = manifest->lanes;
    uint64_t channels = 0;
    for (uint32_t parcel = route->sends; parcel < route->end; parcel++) {
      transfer_cut(&mail->plans[route->fabric], &manifest->parcels[parcel]);
      channels = larger(channels, manifest->parcels[parcel].channels);
    }
    manifest->lanes += (uint32_t)channels;
  }
  return needs_proxy;
}

void mail_begin(struct ncclComm *comm) {
  struct proxy *proxy = address(comm->mail) ? comm->proxy : NULL;
  host_courier_begin(comm->mail->host, &comm->mail->sorter.manifest, proxy,
                     host_call_number(comm->host));
}

ncclResult_t mail_launch(struct ncclComm *comm, cudaStream_t stream) {
  if (!ON_GPU(comm->gpu)) return ncclSuccess;
  struct proxy *proxy = address(comm->mail) ? comm->proxy : NULL;
  if (comm->mail->sorter.manifest.lanes == 0) return ncclSuccess;
  return device_courier_launch(comm->mail->device, &comm->mail->sorter.manifest, proxy, stream);
}

size_t mail_gpu_bytes(const struct ncclComm *comm) {
  return ON_GPU(comm->gpu) ? device_courier_bytes(comm->mail->device) : 0;
}

float mail_microseconds(const struct request *request) {
  const struct ncclComm *comm = request->comm;
  const struct call *call = &request->call;
  bool is_pairwise = call->collective == TRANSFER_SEND || call->collective == TRANSFER_RECEIVE;
  uint32_t fabric = comm->plan.fabric;
  if (is_pairwise)
    fabric = transport_between(&comm->profiles[comm->rank], &comm->profiles[call->root])->fabric;
  return transfer_cost(&comm->mail->plans[fabric], call->count * type_bytes(call->type),
                       is_pairwise ? 1 : comm->ranks);
}
