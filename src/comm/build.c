#include "comm/build.h"

#include <stdlib.h>
#include <string.h>

#include "base/digest.h"
#include "base/log.h"
#include "comm/census.h"
#include "comm/connect.h"
#include "comm/late.h"
#include "comm/probe.h"
#include "comm/rdma.h"
#include "comm/staging.h"
#include "comm/warned.h"
#include "comm/window.h"
#include "control/porter.h"
#include "control/trace.h"
#include "device/executor.h"
#include "host/executor.h"
#include "os/descriptor.h"
#include "topo/topo.h"

/* What a rank tells all others once its links are connected. */
struct outcome {
  uint64_t plan_digest;
  uint32_t fabric;
  uint16_t is_crowded;
  uint16_t warnings; /* of its setbacks */
};

/* What only init needs. */
struct workspace {
  struct bootstrap *bootstrap;
  struct gate *gate;
  struct outcome *outcomes;
  struct setback setback;
};

static ncclResult_t open_executor(struct ncclComm *comm) {
  TRY(memory_create(&comm->status, comm->gpu, status_bytes(comm->ranks) + probe_scratch_bytes(),
                    NULL));
  journal_open(&comm->journal, comm->settings.graph_mixing);
  if (!ON_GPU(comm->gpu)) return ncclSuccess;
  return device_open(&comm->device, (struct status *)comm->status.executor, &comm->journal);
}

static ncclResult_t meet_peers(struct ncclComm *comm, struct workspace *work) {
  if (ON_GPU(comm->gpu))
    TRY(gpu_limit_reach(comm->gpu, (enum distance)comm->settings.p2p_level, topo_gpu_distance));
  struct profile profile;
  census_describe(&profile, comm);
  profile.rdma = rdma_survey(comm);
  const struct network *network = bootstrap_network(work->bootstrap);
  struct token token = token_derive(bootstrap_token(work->bootstrap), TOKEN_FOR_RANK, comm->rank);
  profile.contact = network->contact;
  TRY(gate_open(&work->gate, &profile.contact, network->ports, &token));
  TRY(bootstrap_gather(work->bootstrap, &profile, comm->profiles, sizeof profile));
  struct census census;
  TRY(census_take(comm, &census));
  TRY(rdma_settle(comm));
  TRY(mail_open(comm, &census));
  return connect_peers(comm, work->bootstrap, work->gate, &work->setback);
}

/* Of the ranks whose setback is news to the job, the lowest speaks. */
static void warn_of_setback(const struct ncclComm *comm, const struct workspace *work) {
  uint32_t affected = 0;
  uint16_t known = warned_before(comm);
  uint16_t warnings = 0;
  bool speaks = work->setback.is_news;
  for (uint32_t rank = 0; rank < comm->ranks; rank++) {
    uint16_t theirs = work->outcomes[rank].warnings;
    if (rank < comm->rank && theirs & ~known) speaks = false;
    affected += theirs != 0;
    warnings |= theirs;
  }
  warned_note(warnings);
  if (!speaks) {
    if (work->setback.warnings) log_info(LOG_INIT, "%s", work->setback.story.text);
    return;
  }
  log_warn(
      "%s Links of %u ranks use a slower transport instead; LOCKSTEP_FALLBACK=0 makes this an "
      "error.",
      work->setback.story.text, affected);
}

static ncclResult_t settle_plan(struct ncclComm *comm, struct workspace *work) {
  struct plan *plan = &comm->plan;
  struct outcome ours = {digest_add(DIGEST_START, plan, sizeof *plan), plan->fabric,
                         comm->is_crowded && plan->gpu_ranks == 0, work->setback.warnings};
  for (uint32_t peer = 0; peer < comm->peers.count; peer++) {
    ours.fabric = (uint32_t)larger(ours.fabric, comm->connections[peer].transport->fabric);
  }
  TRY(bootstrap_gather(work->bootstrap, &ours, work->outcomes, sizeof ours));
  for (uint32_t rank = 0; rank < comm->ranks; rank++) {
    if (work->outcomes[rank].plan_digest != ours.plan_digest) {
      return error_set(ncclInvalidUsage,
                       "rank %u derived another plan from the same settings. Do all ranks load the "
                       "same build of the library?",
                       rank);
    }
    plan->fabric =
        (uint32_t)smaller(larger(plan->fabric, work->outcomes[rank].fabric), FABRIC_NETWORK);
    plan->is_crowded |= work->outcomes[rank].is_crowded != 0;
  }
  warn_of_setback(comm, work);
  log_info(LOG_INIT, "Connected all rings");
  log_info(LOG_INIT, "%u channels, %d slots of %u bytes (LL %u), arena %zu bytes", plan->channels,
           LINK_SLOTS, plan->shape.capacity[PROTOCOL_SIMPLE], plan->shape.capacity[PROTOCOL_LL],
           comm->peers.count * plan_inbox_bytes(plan));
  return ncclSuccess;
}

static bool needs_proxy(const struct connection *connection) {
  return connection->state && connection->transport->progress;
}

/* A late link may need it at any time. */
static ncclResult_t start_proxy(struct ncclComm *comm) {
  bool is_needed = comm->mail->links_late;
  for (uint32_t peer = 0; peer < comm->peers.count; peer++)
    is_needed |= needs_proxy(&comm->connections[peer]);
  for (uint32_t rank = 0; rank < comm->ranks; rank++)
    is_needed |= needs_proxy(&comm->mail->pairs[rank].connection);
  if (!is_needed) return ncclSuccess;
  TRY(proxy_start(&comm->proxy, comm->peers.count + comm->ranks, comm->gpu != NULL,
                  comm_status(comm)));
  cpu_set_t cores;
  if (topo_proxy_cores(comm->gpu, comm->settings.ignores_affinity, &cores) &&
      proxy_move(comm->proxy, &cores))
    log_info(LOG_INIT, "The proxy runs on %d cores near the GPU", CPU_COUNT(&cores));
  for (uint32_t peer = 0; peer < comm->peers.count; peer++) {
    if (needs_proxy(&comm->connections[peer])) proxy_add(comm->proxy, &comm->connections[peer]);
  }
  return ncclSuccess;
}

static ncclResult_t open_host(struct ncclComm *comm, const struct wiring *wiring) {
  struct host_setup setup = {.status = comm_status(comm),
                             .proxy = comm->proxy,
                             .plan = &comm->plan,
                             .widest = (enum simd)comm->settings.simd};
  for (uint32_t peer = 0; peer < wiring->peers; peer++) {
    const struct connection *connection = &comm->connections[peer];
    setup.orderly |= (peer_set)(!needs_proxy(connection) && !connection->peer->gpu.id) << peer;
  }
  return host_open(&comm->host, wiring, &setup);
}

static ncclResult_t wire_executor(struct ncclComm *comm) {
  struct wiring wiring = {.shape = comm->plan.shape, .peers = comm->peers.count};
  for (uint32_t peer = 0; peer < wiring.peers; peer++)
    wiring.ends[peer] = comm->connections[peer].ends;
  if (!ON_GPU(comm->gpu)) return open_host(comm, &wiring);
  device_wire(comm->device, &wiring, comm->plan.fabric, comm->proxy);
  if (comm->plan.checks_data) TRY(device_check_data(comm->device, comm->plan.channels));
  return device_learn_order(comm->device, &comm->place);
}

/* At most this many hops lie between two ranks. */
static uint32_t find_diameter(const struct plan *plan, const struct place *place) {
  if (plan_is_direct(plan)) return 1;
  bool has_trees = bit_test(plan->algorithms, ALGORITHM_TREE);
  return 2 + (has_trees ? 2 * bit_ceiling_log(place->teams) : place->teams / 2);
}

static ncclResult_t start_monitor(struct ncclComm *comm) {
  struct monitor_setup setup = {
      .settings = &comm->settings,
      .job_id = comm->job_id,
      .on_gpu = comm->gpu != NULL,
      .plan = &comm->plan,
      .place = &comm->place,
      .status = comm_status(comm),
      .journal = &comm->journal,
      .proxy = comm->proxy,
      .porter = comm->porter,
      .rank = comm->rank,
      .ranks = comm->ranks,
      .rounds = find_diameter(&comm->plan, &comm->place),
      .profiles = comm->profiles,
      .peers = &comm->peers,
      .controls = comm->controls,
      .connections = comm->connections,
      .touch = probe_touch,
      .owner = comm,
  };
  for (uint32_t rank = 0; rank < comm->rank; rank++)
    setup.gpu_turn += comm->profiles[rank].gpu.id == comm->profiles[comm->rank].gpu.id;
  TRY(trace_open(&comm->trace, &setup));
  TRY(monitor_start(&comm->monitor, &setup));
  for (uint32_t rank = 0; rank < comm->ranks; rank++) {
    const struct pair *pair = &comm->mail->pairs[rank];
    if (pair->connection.state) TRY(connect_watch_pair(comm, rank, pair->control));
  }
  return ncclSuccess;
}

static ncclResult_t start_porter(struct ncclComm *comm, struct workspace *work) {
  struct porter_setup setup = {.rank = comm->rank,
                               .ranks = comm->ranks,
                               .profiles = comm->profiles,
                               .timeout = comm->settings.timeout,
                               .token = *bootstrap_token(work->bootstrap),
                               .network = *bootstrap_network(work->bootstrap)};
  struct gate *gate = work->gate;
  work->gate = NULL;
  TRY(porter_open(&comm->porter, gate, &setup));
  porter_serve(comm->porter, ERRAND_LINK, late_serve, comm);
  return ncclSuccess;
}

static ncclResult_t build(struct ncclComm *comm, struct workspace *work) {
  comm->profiles = calloc(comm->ranks, sizeof *comm->profiles);
  work->outcomes = calloc(comm->ranks, sizeof *work->outcomes);
  if (!comm->profiles || !work->outcomes) return error_system("cannot allocate memory");
  TRY(open_executor(comm));
  TRY(meet_peers(comm, work));
  TRY(settle_plan(comm, work));
  TRY(start_proxy(comm));
  TRY(wire_executor(comm));
  TRY(window_open(comm));
  TRY(start_porter(comm, work));
  return start_monitor(comm);
}

static ncclResult_t build_on_device(struct ncclComm *comm, struct workspace *work) {
  struct gpu_visit visit;
  TRY(gpu_enter(comm->gpu, &visit));
  ncclResult_t result = build(comm, work);
  gpu_leave(visit);
  return result;
}

ncclResult_t build_rank(struct ncclComm *comm, struct bootstrap *bootstrap) {
  struct workspace work = {.bootstrap = bootstrap};
  ncclResult_t result = build_on_device(comm, &work);
  bootstrap_keep_gate(bootstrap, work.gate);
  free(work.outcomes);
  return result;
}

void build_hang_up(struct ncclComm *comm) {
  if (comm->monitor) monitor_stop(comm->monitor, comm->departure);
  if (comm->porter) porter_end_meetings(comm->porter);
  if (comm->proxy) proxy_hang_up(comm->proxy);
}

void build_stop(struct ncclComm *comm) {
  build_hang_up(comm);
  trace_close(comm->trace);
  comm->trace = NULL;
  porter_close(comm->porter);
  comm->porter = NULL;
  for (int peer = 0; peer < MAX_PEERS; peer++) descriptor_close(&comm->controls[peer]);
  mail_hang_up(comm);
  proxy_stop(comm->proxy);
}

void build_free(struct ncclComm *comm) {
  struct gpu_visit visit;
  gpu_enter(comm->gpu, &visit);
  window_close(comm);
  if (ON_GPU(comm->gpu)) staging_free(comm);
  mail_close(comm);
  if (ON_GPU(comm->gpu) && comm->device) device_close(comm->device);
  host_close(comm->host);
  place_free(&comm->place);
  for (uint32_t peer = 0; peer < comm->peers.count; peer++)
    transport_close(&comm->connections[peer]);
  memory_free(&comm->status);
  gpu_leave(visit);
  monitor_free(comm->monitor);
  free(comm->profiles);
}
