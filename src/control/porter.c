#include "control/porter.h"

#include <poll.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/log.h"
#include "os/descriptor.h"
#include "os/dial.h"
#include "os/thread.h"

#define WARN_AFTER (30 * SECOND)

/* A connection that waits for porter_meet. */
struct parked {
  struct parked *next;
  uint32_t card;
  int fd;
};

struct service {
  errand_handler *handler;
  void *context;
};

struct porter {
  struct porter_setup setup;
  struct gate *gate;
  pthread_t thread;
  bool has_thread;
  int closing; /* three bells */
  int alarm;
  int arrival;
  pthread_mutex_t lock; /* for all below */
  struct service services[ERRAND_COUNT];
  struct parked *parked; /* oldest first */
  bool meets_nobody;
};

/* What a caller shows at the gate. */
static uint32_t card_of(uint32_t rank, enum errand errand) {
  return rank * ERRAND_COUNT + errand;
}

/* `fd` is the call that this rank has taken, or -1 if it makes one. */
static struct handshake handshake_with(const struct porter *porter, uint32_t rank, int fd,
                                       int cancel) {
  return (struct handshake){.control = fd,
                            .cancel = cancel,
                            .peer = rank,
                            .listens = fd >= 0,
                            .token = &porter->setup.token,
                            .ports = porter->setup.network.ports};
}

/* The link to the oldest connection with `card`, or the list's end. */
static struct parked **find_parked(struct porter *porter, uint32_t card) {
  struct parked **link = &porter->parked;
  while (*link && (*link)->card != card) link = &(*link)->next;
  return link;
}

static bool welcome(const struct porter *porter, int fd) {
  return socket_send(fd, "", 1, -1, (struct patience){porter->closing, NEVER}) == ncclSuccess;
}

/* Under the lock, so that a caller that has been welcomed can be found. */
static void park(struct porter *porter, uint32_t card, int *fd) {
  struct parked *parked = malloc(sizeof *parked);
  if (parked && welcome(porter, *fd)) {
    *parked = (struct parked){.card = card, .fd = *fd};
    *find_parked(porter, UINT32_MAX) = parked;
    *fd = -1;
    bell_ring(porter->arrival);
  } else {
    free(parked);
  }
}

static void receive(struct porter *porter, uint32_t card, int fd) {
  struct handshake handshake = handshake_with(porter, card / ERRAND_COUNT, fd, porter->closing);
  if (handshake.peer < porter->setup.ranks) {
    pthread_mutex_lock(&porter->lock);
    struct service service = porter->services[card % ERRAND_COUNT];
    if (!service.handler && !porter->meets_nobody) park(porter, card, &handshake.control);
    pthread_mutex_unlock(&porter->lock);
    if (service.handler && welcome(porter, fd)) service.handler(service.context, &handshake);
  }
  descriptor_close(&handshake.control);
}

static void *keep_gate(void *context) {
  struct porter *porter = context;
  struct patience until_closed = {porter->closing, NEVER};
  bool has_warned = false;
  while (socket_check_patience(until_closed) == ncclSuccess) {
    int fd = -1;
    uint32_t card = 0;
    if (gate_accept(porter->gate, until_closed, &fd, &card) == ncclSystemError) {
      if (!has_warned)
        log_warn("rank %u keeps others waiting: %s", porter->setup.rank, error_text());
      has_warned = true;
      clock_sleep(10 * MILLISECOND);
    }
    if (fd >= 0) receive(porter, card, fd);
  }
  return NULL;
}

ncclResult_t porter_open(struct porter **porter, struct gate *gate,
                         const struct porter_setup *setup) {
  struct porter *made = malloc(sizeof *made);
  if (!made) {
    gate_close(gate);
    return error_system("cannot allocate memory");
  }
  *made = (struct porter){.setup = *setup,
                          .gate = gate,
                          .closing = -1,
                          .alarm = -1,
                          .arrival = -1,
                          .lock = PTHREAD_MUTEX_INITIALIZER};
  *porter = made;
  TRY(bell_open(&made->closing));
  TRY(bell_open(&made->alarm));
  TRY(bell_open(&made->arrival));
  TRY(thread_start(&made->thread, "lockstep porter", keep_gate, made));
  made->has_thread = true;
  return ncclSuccess;
}

/* Gives -1 if there is none. */
static int unpark(struct porter *porter, uint32_t card) {
  pthread_mutex_lock(&porter->lock);
  struct parked **link = find_parked(porter, card);
  struct parked *parked = *link;
  if (parked) *link = parked->next;
  pthread_mutex_unlock(&porter->lock);
  int fd = parked ? parked->fd : -1;
  free(parked);
  return fd;
}

void porter_end_meetings(struct porter *porter) {
  pthread_mutex_lock(&porter->lock);
  porter->meets_nobody = true;
  for (struct parked *parked; (parked = porter->parked); free(parked)) {
    porter->parked = parked->next;
    descriptor_close(&parked->fd);
  }
  pthread_mutex_unlock(&porter->lock);
}

void porter_close(struct porter *porter) {
  if (!porter) return;
  if (porter->has_thread) {
    bell_ring(porter->closing);
    pthread_join(porter->thread, NULL);
  }
  gate_close(porter->gate);
  porter_end_meetings(porter);
  descriptor_close(&porter->arrival);
  descriptor_close(&porter->alarm);
  descriptor_close(&porter->closing);
  free(porter);
}

void porter_serve(struct porter *porter, enum errand errand, errand_handler *handler,
                  void *context) {
  pthread_mutex_lock(&porter->lock);
  porter->services[errand] = (struct service){handler, context};
  pthread_mutex_unlock(&porter->lock);
}

static ncclResult_t give_up(const struct porter *porter, struct handshake *handshake,
                            ncclResult_t result) {
  const struct profile *profile = &porter->setup.profiles[handshake->peer];
  descriptor_close(&handshake->control);
  return error_set(result, "cannot reach rank %u (host %s, pid %d): %s", handshake->peer,
                   profile->host_name, profile->pid, error_text());
}

static void warn_of_wait(const struct porter *porter, uint32_t rank, const char *purpose) {
  const struct profile *profile = &porter->setup.profiles[rank];
  log_warn("rank %u has waited %d s for rank %u (host %s, pid %d) to %s", porter->setup.rank,
           (int)(WARN_AFTER / SECOND), rank, profile->host_name, profile->pid, purpose);
}

/* A call that has yet to be answered. */
struct ringing {
  const struct porter *porter; /* NULL for no warning */
  uint32_t rank;
  int64_t warn_at;
};

static ncclResult_t warn_if_due(void *context) {
  struct ringing *ringing = context;
  if (!ringing->porter || clock_now() < ringing->warn_at) return ncclSuccess;
  warn_of_wait(ringing->porter, ringing->rank, "answer. Is it stopped, or under a debugger?");
  ringing->warn_at = NEVER;
  return ncclSuccess;
}

static ncclResult_t await_greeting(struct ringing *ringing, int fd, struct patience patience) {
  struct patience first = {patience.cancel, clock_earlier(patience.deadline, ringing->warn_at)};
  if (socket_wait(fd, POLLIN, first) != ncclSuccess) warn_if_due(ringing);
  char greeting = 0;
  TRY(socket_receive(fd, &greeting, 1, NULL, patience));
  /* A port that has passed to another job's gate answers with a refusal. */
  return greeting == 0 ? ncclSuccess : error_set(ncclRemoteError, "it has gone");
}

static ncclResult_t ring(const struct porter_pass *pass, struct ringing *ringing,
                         struct patience patience, int *fd) {
  struct dial dial = {.contact = &pass->contact,
                      .network = &pass->network,
                      .token = pass->token,
                      .caller = pass->card,
                      .patience = patience,
                      .on_wait = warn_if_due,
                      .context = ringing,
                      .watched = -1};
  TRY(dial_contact(&dial, fd));
  return await_greeting(ringing, *fd, patience);
}

struct porter_pass porter_pass_for(const struct porter *porter, uint32_t rank, enum errand errand) {
  const struct porter_setup *setup = &porter->setup;
  return (struct porter_pass){setup->profiles[rank].contact, setup->network,
                              token_derive(&setup->token, TOKEN_FOR_RANK, rank),
                              card_of(setup->rank, errand)};
}

ncclResult_t porter_call_with(const struct porter_pass *pass, struct patience patience, int *fd) {
  return ring(pass, &(struct ringing){.warn_at = NEVER}, patience, fd);
}

ncclResult_t porter_call(struct porter *porter, uint32_t rank, enum errand errand, int cancel,
                         struct handshake *handshake) {
  int64_t timeout = porter->setup.timeout;
  struct ringing ringing = {porter, rank, timeout > WARN_AFTER ? clock_now() + WARN_AFTER : NEVER};
  struct porter_pass pass = porter_pass_for(porter, rank, errand);
  struct patience patience = {cancel, clock_after(clock_now(), timeout)};
  *handshake = handshake_with(porter, rank, -1, cancel);
  ncclResult_t result = ring(&pass, &ringing, patience, &handshake->control);
  return result == ncclSuccess ? result : give_up(porter, handshake, result);
}

/* Our own call closes when the peer goes, or when it has seen that both have come. */
static ncclResult_t await_call(struct porter *porter, const struct handshake *ours, uint32_t card,
                               int *theirs) {
  struct pollfd events[] = {{.fd = ours->control, .events = POLLRDHUP},
                            {.fd = porter->arrival, .events = POLLIN},
                            {.fd = ours->cancel, .events = POLLIN}};
  int64_t warn_at = clock_now() + WARN_AFTER;
  struct patience patience = {ours->cancel, clock_after(clock_now(), porter->setup.timeout)};
  for (;;) {
    bell_clear(porter->arrival);
    *theirs = unpark(porter, card);
    if (*theirs >= 0) return ncclSuccess;
    if (events[0].revents) return error_set(ncclRemoteError, "it has gone");
    if (clock_now() >= patience.deadline)
      return error_set(ncclRemoteError, "it did not make the same call within LOCKSTEP_TIMEOUT");
    TRY(socket_check_patience(patience));
    if (clock_now() >= warn_at) {
      warn_of_wait(porter, ours->peer,
                   card % ERRAND_COUNT == ERRAND_WINDOW ? "call ncclCommWindowRegister"
                                                        : "call ncclCommResume");
      warn_at = NEVER;
    }
    poll(events, sizeof events / sizeof *events,
         clock_poll_timeout(clock_earlier(warn_at, patience.deadline)));
  }
}

/* Each calls the other, so that each notices if the other goes. The lower rank's call is kept. */
ncclResult_t porter_meet(struct porter *porter, uint32_t rank, enum errand errand, int cancel,
                         struct handshake *handshake) {
  TRY(porter_call(porter, rank, errand, cancel, handshake));
  int spare = -1;
  ncclResult_t result = await_call(porter, handshake, card_of(rank, errand), &spare);
  if (result != ncclSuccess) return give_up(porter, handshake, result);
  if (rank < porter->setup.rank) {
    int theirs = spare;
    spare = handshake->control;
    handshake->control = theirs;
    handshake->listens = true;
  }
  descriptor_close(&spare);
  return ncclSuccess;
}

int porter_alarm(const struct porter *porter) {
  return porter->alarm;
}

void porter_cancel(const struct porter *porter) {
  bell_ring(porter->alarm);
}
