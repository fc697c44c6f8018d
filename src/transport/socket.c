/* TCP. One core cannot fill a fast network, and one connection keeps only one core busy. So a link
 * with many channels deals them to several strands, which the proxy's hands move side by side. */
#include <pthread.h>
#include <stdatomic.h>

#include "base/error.h"
#include "os/descriptor.h"
#include "os/dial.h"
#include "transport/hands.h"
#include "transport/strand.h"

enum { MOST_STRANDS = 1 + MOST_HANDS, LEAST_CHANNELS_IN_STRAND = 2 };

struct tcp {
  struct relay relay;
  uint32_t count;
  atomic_uint ended; /* of the strands */
  pthread_mutex_t locks[MOST_STRANDS];
  struct strand strands[MOST_STRANDS];
};

static bool tcp_reaches(const struct profile *, const struct profile *) {
  return true;
}

/* A rank may make late links with every other, so those spare its descriptors. */
static uint32_t count_strands(const struct connection *connection) {
  uint32_t fitting = connection->plan->channels / LEAST_CHANNELS_IN_STRAND;
  return connection->is_late || fitting == 0 ? 1 : (uint32_t)smaller(fitting, MOST_STRANDS);
}

static ncclResult_t tcp_connect(struct connection *connection, struct handshake *handshake) {
  struct tcp *tcp = connection->state;
  uint32_t strands = count_strands(connection);
  connection->hands = strands - 1;
  TRY(relay_open(&tcp->relay, connection));
  for (uint32_t i = 0; i < strands; i++) {
    pthread_mutex_init(&tcp->locks[tcp->count++], NULL);
    TRY(strand_open(&tcp->strands[i], &tcp->relay, i, strands));
    TRY(handshake_open_line(handshake, false, &tcp->strands[i].fd));
  }
  return ncclSuccess;
}

static void lock_strands(struct tcp *tcp) {
  for (uint32_t i = 0; i < tcp->count; i++) pthread_mutex_lock(&tcp->locks[i]);
}

static void unlock_strands(struct tcp *tcp) {
  for (uint32_t i = 0; i < tcp->count; i++) pthread_mutex_unlock(&tcp->locks[i]);
}

static void tcp_hang_up(struct connection *connection) {
  struct tcp *tcp = connection->state;
  lock_strands(tcp);
  for (uint32_t i = 0; i < tcp->count; i++) descriptor_close(&tcp->strands[i].fd);
  unlock_strands(tcp);
}

static void tcp_close(struct connection *connection) {
  struct tcp *tcp = connection->state;
  for (uint32_t i = 0; i < tcp->count; i++) strand_close(&tcp->strands[i]);
  relay_close(&tcp->relay);
}

/* Once one strand has ended, the others stop sending. The peer then does the same, so they all end,
 * each after what was on its way. */
static bool move_strand(struct tcp *tcp, struct strand *strand) {
  bool had_ended = strand->has_ended;
  bool moved = strand_progress(strand);
  if (strand->has_ended && !had_ended) tcp->ended++;
  if (tcp->ended > 0 && tcp->count > 1 && !strand->cannot_write) {
    shutdown(strand->fd, SHUT_WR);
    strand->cannot_write = true;
  }
  return moved;
}

static bool tcp_progress(struct connection *connection) {
  struct tcp *tcp = connection->state;
  bool moved = false;
  for (uint32_t i = 0; i < tcp->count; i++) {
    if (pthread_mutex_trylock(&tcp->locks[i]) != 0) continue;
    moved |= move_strand(tcp, &tcp->strands[i]);
    pthread_mutex_unlock(&tcp->locks[i]);
  }
  return moved;
}

/* Closing a socket that has unread credits resets it, which drops what is not acknowledged. */
static bool tcp_is_flushed(const struct connection *connection, bool acknowledged) {
  struct tcp *tcp = connection->state;
  if (tcp->ended > 0) return true;
  lock_strands(tcp);
  bool is_flushed = relay_is_empty(&tcp->relay);
  for (uint32_t i = 0; acknowledged && is_flushed && i < tcp->count; i++)
    is_flushed = socket_is_acknowledged(tcp->strands[i].fd);
  unlock_strands(tcp);
  return is_flushed;
}

static bool tcp_has_ended(const struct connection *connection) {
  const struct tcp *tcp = connection->state;
  return tcp->ended == tcp->count;
}

static struct traffic tcp_count(const struct connection *connection) {
  struct tcp *tcp = connection->state;
  struct traffic traffic = {0};
  lock_strands(tcp);
  for (const struct strand *each = tcp->strands; each < tcp->strands + tcp->count; each++) {
    traffic.sent += each->traffic.sent;
    traffic.received += each->traffic.received;
    traffic.has_backlog |= strand_has_backlog(each);
  }
  unlock_strands(tcp);
  return traffic;
}

const struct transport SOCKET_TRANSPORT = {
    .name = "NET/Socket/0",
    .advice = DIAL_ADVICE,
    .fabric = FABRIC_NETWORK,
    .state_bytes = sizeof(struct tcp),
    .reaches = tcp_reaches,
    .connect = tcp_connect,
    .close = tcp_close,
    .progress = tcp_progress,
    .is_flushed = tcp_is_flushed,
    .has_ended = tcp_has_ended,
    .count = tcp_count,
    .hang_up = tcp_hang_up,
};
