/* The conversation in which two ranks set up their links. Both ends run the same code, and each
 * exchange carries whether its sender is still well, so that they give up on a transport together.
 */
#pragma once

#include "base/clock.h"
#include "os/proof.h"
#include "os/socket.h"

enum { HANDSHAKE_BLOB_BYTES = 64 };

#define HANDSHAKE_WAIT_INTERVAL (500 * MILLISECOND)

struct handshake {
  int control; /* the pair's control connection */
  int cancel;  /* polls readable once init has failed elsewhere */
  uint32_t peer;
  bool listens; /* true at one end: the one that was called, if they are on two hosts */
  const struct token *token;
  struct port_range ports;

  /* May be NULL. Called at intervals while the peer keeps this end waiting, and upon `cancel`, when
   * it must fail. Its failure is the handshake's. */
  ncclResult_t (*on_wait)(void *context);
  void *context;

  bool both_know; /* that this attempt has failed */
  bool is_broken; /* the control connection: no further attempt is possible */
};

/* Swaps at most HANDSHAKE_BLOB_BYTES, which only the transport need understand. */
ncclResult_t handshake_swap(struct handshake *handshake, const void *mine, void *theirs,
                            size_t bytes);

/* Ends a stage with `result` at this end. It succeeds at both ends or at neither. */
ncclResult_t handshake_agree(struct handshake *handshake, ncclResult_t result);

/* Opens another connection between the two: a local socket, or TCP between the addresses that the
 * control connection has proved, and in its direction. */
ncclResult_t handshake_open_line(struct handshake *handshake, bool is_local, int *fd);

/* Swaps descriptors between ranks on one host. The caller closes both. */
ncclResult_t handshake_swap_descriptors(struct handshake *handshake, int mine, int *theirs);

/* For what the peer is known to have started. */
struct patience handshake_patience(const struct handshake *handshake);
