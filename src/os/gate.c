#include "os/gate.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/error.h"
#include "os/descriptor.h"
#include "os/listeners.h"
#include "os/poller.h"

/* A rightful caller's proof comes with its connection, so callers that linger are strangers, and
 * the oldest gives way to a new one. This bounds the descriptors that strangers can take. Only when
 * callers overflow the kernel's backlog does it hand over rightful ones ahead of their proofs. */
enum { MAX_UNPROVEN = 32 };

struct unproven {
  int fd;
  int64_t since;
  size_t received;
  struct proof proof;
};

struct gate {
  struct listeners listeners;
  int poller;
  struct token token;
  unsigned refusals;
  struct unproven unproven[MAX_UNPROVEN];
};

static ncclResult_t start_listening(struct gate *gate, struct contact *contact,
                                    struct port_range ports) {
  struct listeners *listeners = &gate->listeners;
  TRY(listeners_open(listeners, contact, ports));
  TRY(poller_open(&gate->poller));
  for (int *fd = listeners->fds; fd < listeners->fds + listeners->count; fd++)
    TRY(poller_add(gate->poller, *fd, fd));
  return ncclSuccess;
}

ncclResult_t gate_open(struct gate **gate, struct contact *contact, struct port_range ports,
                       const struct token *token) {
  *gate = malloc(sizeof **gate);
  if (!*gate) return error_system("cannot allocate a listener");
  **gate = (struct gate){.poller = -1, .token = *token};
  for (int i = 0; i < MAX_UNPROVEN; i++) (*gate)->unproven[i].fd = -1;
  ncclResult_t result = start_listening(*gate, contact, ports);
  if (result == ncclSuccess) return result;
  gate_close(*gate);
  *gate = NULL;
  return result;
}

void gate_close(struct gate *gate) {
  if (!gate) return;
  for (int i = 0; i < MAX_UNPROVEN; i++) descriptor_close(&gate->unproven[i].fd);
  descriptor_close(&gate->poller);
  listeners_close(&gate->listeners);
  free(gate);
}

static void drop(struct gate *gate, struct unproven *caller) {
  poller_remove(gate->poller, caller->fd);
  descriptor_close(&caller->fd);
}

/* Returns the place that it has freed, or NULL if there is nobody to drop. */
static struct unproven *drop_oldest(struct gate *gate) {
  struct unproven *oldest = NULL;
  for (struct unproven *each = gate->unproven; each < gate->unproven + MAX_UNPROVEN; each++) {
    if (each->fd >= 0 && (!oldest || each->since < oldest->since)) oldest = each;
  }
  if (oldest) drop(gate, oldest);
  return oldest;
}

static struct unproven *make_place(struct gate *gate) {
  for (int i = 0; i < MAX_UNPROVEN; i++) {
    if (gate->unproven[i].fd < 0) return &gate->unproven[i];
  }
  return drop_oldest(gate);
}

/* Leaves `*caller` NULL if there was nobody to take after all. */
static ncclResult_t take_call(struct gate *gate, int listener, struct unproven **caller) {
  *caller = NULL;
  int fd = socket_accept(listener);
  if (fd < 0) {
    /* Other errors belong to the one connection, which is gone. */
    bool exhausted = errno == EMFILE || errno == ENFILE || errno == ENOMEM || errno == ENOBUFS;
    if (!exhausted || drop_oldest(gate)) return ncclSuccess;
    return error_system("cannot accept a connection");
  }
  *caller = make_place(gate);
  **caller = (struct unproven){.fd = fd, .since = clock_now()};
  ncclResult_t result = poller_add(gate->poller, fd, *caller);
  if (result != ncclSuccess) drop(gate, *caller);
  return result;
}

/* Says whether the proof admits the caller, and otherwise gives the caller its reply. */
static bool judge(struct gate *gate, const struct unproven *caller) {
  union address dialled = socket_own_end(caller->fd);
  bool holds = proof_holds(&caller->proof, &gate->token, &dialled);
  bool only_asks = caller->proof.kind == PROOF_QUESTION;
  if (holds && !only_asks) return true;
  if (holds) {
    struct token answer = proof_answer(&caller->proof, &gate->token);
    send(caller->fd, &answer, sizeof answer, MSG_NOSIGNAL);
  } else {
    send(caller->fd, GATE_REFUSAL, sizeof GATE_REFUSAL, MSG_NOSIGNAL);
    gate->refusals += !only_asks;
  }
  return false;
}

static bool is_proven(struct gate *gate, struct unproven *caller) {
  bool open =
      socket_receive_ready(caller->fd, &caller->proof, sizeof caller->proof, &caller->received);
  if (open && caller->received < sizeof caller->proof) return false;
  if (open && judge(gate, caller)) return true;
  drop(gate, caller);
  return false;
}

unsigned gate_refusals(const struct gate *gate) {
  return gate->refusals;
}

int gate_descriptor(const struct gate *gate) {
  return gate->poller;
}

ncclResult_t gate_admit(struct gate *gate, int *fd, uint32_t *caller) {
  *fd = -1;
  void *ready = poller_next(gate->poller, 0);
  struct unproven *candidate = ready;
  for (int i = 0; i < gate->listeners.count; i++) {
    if (ready == &gate->listeners.fds[i]) TRY(take_call(gate, gate->listeners.fds[i], &candidate));
  }
  if (!candidate || !is_proven(gate, candidate)) return ncclSuccess;
  poller_remove(gate->poller, candidate->fd);
  *fd = candidate->fd;
  *caller = candidate->proof.caller;
  candidate->fd = -1;
  return ncclSuccess;
}

ncclResult_t gate_accept(struct gate *gate, struct patience patience, int *fd, uint32_t *caller) {
  *fd = -1;
  for (;;) {
    TRY(socket_wait(gate->poller, POLLIN, patience));
    TRY(gate_admit(gate, fd, caller));
    if (*fd >= 0) return ncclSuccess;
    /* A stream of strangers keeps the gate ready, and must not outlast the caller's patience. */
    TRY(socket_check_patience(patience));
  }
}
