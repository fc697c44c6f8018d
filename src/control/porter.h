/* The porter: a thread that keeps a rank's gate open for the communicator's life, so that any rank
 * can call on any other with an errand. Each call gives both ends a handshake, whose `control` is
 * their connection. */
#pragma once

#include "os/gate.h"
#include "os/interface.h"
#include "transport/transport.h"

enum errand {
  ERRAND_CHILD,  /* served: where a child communicator's ranks meet */
  ERRAND_LINK,   /* served: links for transfers between hosts */
  ERRAND_ECHO,   /* served: a test of the path between two hosts */
  ERRAND_RETEST, /* served: a test of a link in GPU memory */
  ERRAND_STATUS, /* served: a request of `lockstep status` */
  ERRAND_WINDOW, /* met: a window's memory */
  ERRAND_RESUME, /* met: links' memory after a suspension */
  ERRAND_COUNT,
};

struct porter;

struct porter_setup {
  uint32_t rank;
  uint32_t ranks;
  const struct profile *profiles; /* must outlive the porter */
  int64_t timeout;                /* settings.timeout */
  struct token token;
  struct network network;
};

/* Takes charge of `gate`, even if it fails. On failure `porter` may be half built: close it. */
ncclResult_t porter_open(struct porter **porter, struct gate *gate,
                         const struct porter_setup *setup);

/* Ends the thread, and hangs up on all who wait for this rank. Accepts NULL. */
void porter_close(struct porter *porter);

/* Runs on the porter's thread, one at a time, so it must wait for nobody but the caller. Its
 * handshake is cancelled by porter_close alone. The connection is closed afterwards, unless the
 * handler takes it and leaves -1. */
typedef void errand_handler(void *context, struct handshake *handshake);

/* Must come before init's last barrier, after which other ranks may call. */
void porter_serve(struct porter *porter, enum errand errand, errand_handler *handler,
                  void *context);

/* Calls on `rank` with an errand that it serves, with no help from its program. Waits end when
 * `cancel` polls readable, and fail if the rank has gone. The caller closes handshake->control. */
ncclResult_t porter_call(struct porter *porter, uint32_t rank, enum errand errand, int cancel,
                         struct handshake *handshake);

/* All that such a call needs, for a thread that may outlive the porter. */
struct porter_pass {
  struct contact contact;
  struct network network;
  struct token token;
  uint32_t card;
};

struct porter_pass porter_pass_for(const struct porter *porter, uint32_t rank, enum errand errand);

/* It gives no warning. The caller closes `fd`, even after a failure. */
ncclResult_t porter_call_with(const struct porter_pass *pass, struct patience patience, int *fd);

/* A call with an errand that has no handler. It returns once `rank` has made the matching call.
 * A pair's meetings match in order, and a long wait gets a warning. For one thread at a time. */
ncclResult_t porter_meet(struct porter *porter, uint32_t rank, enum errand errand, int cancel,
                         struct handshake *handshake);

/* This rank will make no more such calls, so those who await one fail. */
void porter_end_meetings(struct porter *porter);

/* A `cancel` for the communicator's own work: it polls readable from porter_cancel on, which is
 * for Abort and Revoke. Any thread may call that, and the porter goes on serving. */
int porter_alarm(const struct porter *porter);
void porter_cancel(const struct porter *porter);
