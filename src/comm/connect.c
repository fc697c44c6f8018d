#include "comm/connect.h"

#include <poll.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "comm/mail.h"
#include "comm/probe.h"
#include "comm/warned.h"
#include "os/descriptor.h"
#include "os/dial.h"

/* What both ends of a link must have the same. */
struct terms {
  uint32_t protocols;
  uint32_t chunks[PROTOCOL_COUNT];
  uint32_t slots;
  uint32_t channels;
};

enum purpose { FOR_COLLECTIVES, FOR_TRANSFERS, FOR_LATE_TRANSFERS };

struct connector {
  struct ncclComm *comm;
  struct bootstrap *bootstrap;
  struct setback *setback;
  struct gate *gate;
  int64_t next_note; /* of a wait, to the meeting point */
};

static ncclResult_t compare_terms(const struct plan *plan, struct handshake *handshake) {
  const uint32_t *chunks = plan->shape.capacity;
  struct terms ours = {
      plan->protocols, {chunks[PROTOCOL_LL], chunks[PROTOCOL_SIMPLE]}, LINK_SLOTS, plan->channels};
  struct terms theirs;
  TRY(handshake_swap(handshake, &ours, &theirs, sizeof ours));
  if (memcmp(&ours, &theirs, sizeof ours) == 0) return ncclSuccess;
  return error_set(
      ncclInvalidUsage,
      "the ends of the link with rank %u disagree: protocols %#x against %#x, LL chunk %u "
      "against %u, Simple chunk %u against %u, slots %u against %u, channels %u against "
      "%u. Do all ranks load the same build of the library?",
      handshake->peer, ours.protocols, theirs.protocols, ours.chunks[PROTOCOL_LL],
      theirs.chunks[PROTOCOL_LL], ours.chunks[PROTOCOL_SIMPLE], theirs.chunks[PROTOCOL_SIMPLE],
      ours.slots, theirs.slots, ours.channels, theirs.channels);
}

static const struct plan *plan_for(const struct ncclComm *comm, enum purpose purpose,
                                   const struct transport *transport) {
  return purpose == FOR_COLLECTIVES ? &comm->plan : &comm->mail->plans[transport->fabric];
}

static ncclResult_t try_transport(struct ncclComm *comm, enum purpose purpose,
                                  struct connection *connection, const struct transport *transport,
                                  struct handshake *handshake) {
  *connection = (struct connection){.transport = transport,
                                    .plan = plan_for(comm, purpose, transport),
                                    .gpu = comm->gpu,
                                    .nics = &comm->nics,
                                    .peer = &comm->profiles[handshake->peer],
                                    .is_late = purpose == FOR_LATE_TRANSFERS,
                                    .state = calloc(1, transport->state_bytes),
                                    .failed = connection->failed};
  handshake->both_know = false;
  TRY(handshake_agree(handshake, connection->state ? transport->connect(connection, handshake)
                                                   : error_system("cannot allocate memory")));
  return purpose == FOR_LATE_TRANSFERS ? probe_link_by_cpu(comm, connection, handshake)
                                       : probe_link(comm, connection, handshake);
}

static ncclResult_t describe_loss(const struct ncclComm *comm, uint32_t rank, ncclResult_t result) {
  const struct profile *them = &comm->profiles[rank];
  return error_set(result, "cannot set up its link with rank %u (host %s, pid %d): %s", rank,
                   them->host_name, them->pid, error_text());
}

/* Adds to the story of a pair's attempts, of which the first often explains the others. */
static void add_failure(struct text *story, const struct ncclComm *comm, uint32_t rank,
                        const struct connection *connection) {
  const struct transport *transport = connection->transport;
  text_add(story, "%s between rank %u (host %s) and rank %u (host %s) does not work: %s\n  ",
           transport->name, comm->rank, comm->profiles[comm->rank].host_name, rank,
           comm->profiles[rank].host_name, error_text());
  if (connection->route) text_add(story, "From rank %u: %s\n  ", comm->rank, connection->route);
  text_add(story, "%s\n  ", transport->advice);
}

static ncclResult_t find_transport(struct ncclComm *comm, enum purpose purpose,
                                   struct connection *connection, struct handshake *handshake,
                                   struct text *story, uint16_t *warnings) {
  uint32_t rank = handshake->peer;
  for (const struct transport *const *entry = TRANSPORTS;; entry++) {
    if (!(*entry)->reaches(&comm->profiles[comm->rank], &comm->profiles[rank])) continue;
    ncclResult_t result = try_transport(comm, purpose, connection, *entry, handshake);
    if (result == ncclSuccess) return result;
    if (handshake->is_broken) return describe_loss(comm, rank, result);
    add_failure(story, comm, rank, connection);
    *warnings |= (uint16_t)(1U << (WARNING_FALLBACK + (entry - TRANSPORTS)));
    if (!entry[1]) return error_set(result, "%sNo other transport is left.", story->buffer);
    if (!comm->settings.fallback)
      return error_set(result, "%sLOCKSTEP_FALLBACK=0 forbids another transport.", story->buffer);
    if ((*entry)->network && (int)(*entry)->network == comm->settings.network)
      return error_set(result, "%sNCCL_NET forbids another transport.", story->buffer);
    if (purpose == FOR_LATE_TRANSFERS) {
      TRY(transport_set_aside(connection));
    } else {
      transport_close(connection);
    }
  }
}

static ncclResult_t connect_links(struct ncclComm *comm, enum purpose purpose,
                                  struct connection *connection, struct handshake *handshake,
                                  struct setback *setback) {
  uint32_t rank = handshake->peer;
  const struct profile *them = &comm->profiles[rank];
  const struct transport *best = transport_between(&comm->profiles[comm->rank], them);
  ncclResult_t result = compare_terms(plan_for(comm, purpose, best), handshake);
  if (result != ncclSuccess)
    return handshake->is_broken ? describe_loss(comm, rank, result) : result;
  char buffer[ERROR_TEXT_BYTES];
  struct text story = text_begin(buffer, sizeof buffer);
  uint16_t warnings = 0;
  TRY(find_transport(comm, purpose, connection, handshake, &story, &warnings));
  const char *name = connection->transport->name;
  setback->warnings |= warnings;
  if (warnings && !setback->is_news) {
    error_save(&setback->story, error_set(ncclSystemError, "%sThe link uses %s.", buffer, name));
    setback->is_news = warnings & ~warned_before(comm);
  }
  static const enum log_subsystem subsystems[] = {[FOR_COLLECTIVES] = LOG_INIT,
                                                  [FOR_TRANSFERS] = LOG_P2P,
                                                  [FOR_LATE_TRANSFERS] = LOG_INIT | LOG_P2P};
  log_info(subsystems[purpose], "Channel 00/%d : %u[%d] -> %u[%d] via %s%s%s",
           purpose != FOR_COLLECTIVES, comm->rank, comm_device(comm), rank, them->device, name,
           connection->route ? " on " : "", connection->route ? connection->route : "");
  return ncclSuccess;
}

/* Among those of the collectives, or -1. */
static int peer_of(const struct ncclComm *comm, uint32_t rank) {
  for (uint32_t peer = 0; peer < comm->peers.count; peer++) {
    if (comm->peers.ranks[peer] == rank) return (int)peer;
  }
  return -1;
}

static bool connects_in_init(const struct ncclComm *comm, uint32_t rank) {
  return rank < comm->ranks && rank != comm->rank &&
         (peer_of(comm, rank) >= 0 || mail_links_in_init(comm, rank));
}

static int *control_of(struct ncclComm *comm, uint32_t rank) {
  int peer = peer_of(comm, rank);
  return peer >= 0 ? &comm->controls[peer] : &comm->mail->pairs[rank].control;
}

static ncclResult_t note_wait(void *bootstrap) {
  return bootstrap_note_wait(bootstrap);
}

static ncclResult_t seat_caller(const struct connector *connector, int fd, uint32_t caller) {
  struct ncclComm *comm = connector->comm;
  if (caller > comm->rank && connects_in_init(comm, caller) && *control_of(comm, caller) < 0) {
    *control_of(comm, caller) = fd;
    return ncclSuccess;
  }
  descriptor_close(&fd);
  return error_set(ncclInternalError, "rank %u called, but was not expected", caller);
}

/* Serves the gate without waiting. A rank does so while it dials too, or each would wait in turn
 * for the one below it. */
static ncclResult_t mind_gate(void *context) {
  struct connector *connector = context;
  int fd = -1;
  uint32_t caller = 0;
  TRY(gate_admit(connector->gate, &fd, &caller));
  if (fd >= 0) return seat_caller(connector, fd, caller);
  struct patience quiet = {bootstrap_alarm(connector->bootstrap), connector->next_note};
  if (socket_check_patience(quiet) == ncclSuccess) return ncclSuccess;
  connector->next_note = clock_now() + HANDSHAKE_WAIT_INTERVAL;
  return bootstrap_note_wait(connector->bootstrap);
}

static ncclResult_t dial_peer(struct connector *connector, uint32_t rank) {
  struct ncclComm *comm = connector->comm;
  const struct profile *profile = &comm->profiles[rank];
  struct dial dial = {
      .contact = &profile->contact,
      .network = bootstrap_network(connector->bootstrap),
      .token = token_derive(bootstrap_token(connector->bootstrap), TOKEN_FOR_RANK, rank),
      .caller = comm->rank,
      .patience = {bootstrap_alarm(connector->bootstrap), NEVER},
      .on_wait = mind_gate,
      .context = connector,
      .watched = gate_descriptor(connector->gate)};
  ncclResult_t result = dial_contact(&dial, control_of(comm, rank));
  if (result != ncclRemoteError) return result;
  return error_set(result, "cannot reach rank %u on host %s: %s\n  %s", rank, profile->host_name,
                   error_text(), DIAL_ADVICE);
}

static ncclResult_t await_caller(struct connector *connector, uint32_t rank) {
  while (*control_of(connector->comm, rank) < 0) {
    socket_wait(gate_descriptor(connector->gate), POLLIN,
                (struct patience){bootstrap_alarm(connector->bootstrap), connector->next_note});
    TRY(mind_gate(connector));
  }
  return ncclSuccess;
}

static ncclResult_t open_controls(struct connector *connector) {
  struct ncclComm *comm = connector->comm;
  for (uint32_t rank = 0; rank < comm->ranks; rank++) {
    if (!connects_in_init(comm, rank)) continue;
    TRY(rank < comm->rank ? dial_peer(connector, rank) : await_caller(connector, rank));
  }
  return ncclSuccess;
}

static ncclResult_t connect_peer(const struct connector *connector, uint32_t rank) {
  struct ncclComm *comm = connector->comm;
  struct handshake handshake = {.control = *control_of(comm, rank),
                                .cancel = bootstrap_alarm(connector->bootstrap),
                                .peer = rank,
                                .listens = comm->rank < rank,
                                .token = bootstrap_token(connector->bootstrap),
                                .ports = comm->settings.ports,
                                .on_wait = note_wait,
                                .context = connector->bootstrap};
  int peer = peer_of(comm, rank);
  if (peer >= 0) {
    TRY(connect_links(comm, FOR_COLLECTIVES, &comm->connections[peer], &handshake,
                      connector->setback));
  }
  if (!mail_links_in_init(comm, rank)) return ncclSuccess;
  struct pair *pair = &comm->mail->pairs[rank];
  TRY(connect_links(comm, FOR_TRANSFERS, &pair->connection, &handshake, connector->setback));
  pair->state = PAIR_LINKED;
  return ncclSuccess;
}

/* In the order of (rank XOR peer). Both ends of a pair give it the same number, and the pairs with
 * one number have no rank in common, so they all connect at the same time. */
ncclResult_t connect_peers(struct ncclComm *comm, struct bootstrap *bootstrap, struct gate *gate,
                           struct setback *setback) {
  struct connector connector = {comm, bootstrap, setback, gate,
                                clock_now() + HANDSHAKE_WAIT_INTERVAL};
  TRY(open_controls(&connector));
  for (uint32_t number = 1; number < 2 * comm->ranks; number++) {
    if (connects_in_init(comm, comm->rank ^ number))
      TRY(connect_peer(&connector, comm->rank ^ number));
  }
  return ncclSuccess;
}

/* No rank hears of all late links, so the lower end speaks, if it is news to both. */
ncclResult_t connect_late(struct ncclComm *comm, struct handshake *handshake) {
  struct setback setback = {0};
  TRY(connect_links(comm, FOR_LATE_TRANSFERS, &comm->mail->pairs[handshake->peer].connection,
                    handshake, &setback));
  if (!setback.warnings) return ncclSuccess;
  uint16_t ours = warned_note(setback.warnings);
  uint16_t theirs = 0;
  TRY(handshake_swap(handshake, &ours, &theirs, sizeof ours));
  if (setback.is_news && ours & theirs && comm->rank < handshake->peer) {
    log_warn("%s LOCKSTEP_FALLBACK=0 makes this an error.", setback.story.text);
  } else {
    log_info(LOG_INIT, "%s", setback.story.text);
  }
  return ncclSuccess;
}

ncclResult_t connect_watch_pair(struct ncclComm *comm, uint32_t rank, int control) {
  struct connection *connection = &comm->mail->pairs[rank].connection;
  TRY(monitor_watch(comm->monitor, rank, control >= 0 ? control : *control_of(comm, rank),
                    connection));
  if (connection->transport->progress) proxy_add(comm->proxy, connection);
  return ncclSuccess;
}
