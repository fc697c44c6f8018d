#include "control/retest.h"

#include <stdlib.h>

#include "control/audit.h"
#include "control/verdict.h"
#include "os/descriptor.h"
#include "os/thread.h"

#define PATIENCE (2 * SECOND)

struct question {
  uint64_t link_kind;
  uint64_t pattern;
};

/* One end's part, which its thread owns. */
struct turn {
  struct monitor *monitor;
  ncclResult_t (*take)(struct turn *turn);
  uint32_t rank;
  struct patience patience;
  int fd;
  struct porter_pass pass; /* the asker's */
  struct question question;
};

static ncclResult_t find_ends(const struct turn *turn, struct link_ends *ends) {
  const struct connection *connection = NULL;
  pthread_mutex_lock(watch_lock());
  EACH_NEIGHBOUR(each, turn->monitor) {
    if (each->rank == turn->rank && turn->question.link_kind < LINK_KINDS && !connection)
      connection = each->links[turn->question.link_kind].connection;
  }
  pthread_mutex_unlock(watch_lock());
  if (!connection) return ncclInvalidArgument;
  *ends = connection->ends;
  return ncclSuccess;
}

static ncclResult_t touch(struct monitor *monitor, struct word_pair *place, struct word_pair *value,
                          bool writes) {
  pthread_mutex_lock(&monitor->retest.touching);
  ncclResult_t result = monitor->setup.touch(monitor->setup.owner, place, value, writes);
  pthread_mutex_unlock(&monitor->retest.touching);
  return result;
}

static ncclResult_t write_pattern(const struct turn *turn, enum audit_turn whose) {
  struct link_ends ends;
  TRY(find_ends(turn, &ends));
  struct word_pair pair = audit_pair_of(turn->question.pattern);
  return touch(turn->monitor, audit_place_in(ends.outbox, whose), &pair, true);
}

static ncclResult_t look_for_pattern(const struct turn *turn, enum audit_turn whose,
                                     uint8_t *is_there) {
  struct link_ends ends;
  TRY(find_ends(turn, &ends));
  struct word_pair found;
  TRY(touch(turn->monitor, audit_place_in(ends.inbox, whose), &found, false));
  *is_there = audit_is_pattern(found, turn->question.pattern);
  return ncclSuccess;
}

static ncclResult_t ask(struct turn *turn) {
  uint8_t went_out = 0;
  uint8_t came_in = 0;
  TRY(write_pattern(turn, AUDIT_QUESTION));
  TRY(porter_call_with(&turn->pass, turn->patience, &turn->fd));
  TRY(socket_send(turn->fd, &turn->question, sizeof turn->question, -1, turn->patience));
  TRY(socket_receive(turn->fd, &went_out, sizeof went_out, NULL, turn->patience));
  TRY(look_for_pattern(turn, AUDIT_ANSWER, &came_in));
  struct retest *retest = &turn->monitor->retest;
  pthread_mutex_lock(watch_lock());
  if (retest->pattern == turn->question.pattern)
    retest->outcome = (struct retest_outcome){true, went_out != 0, came_in != 0};
  pthread_mutex_unlock(watch_lock());
  return ncclSuccess;
}

static ncclResult_t answer(struct turn *turn) {
  uint8_t came_in = 0;
  TRY(socket_receive(turn->fd, &turn->question, sizeof turn->question, NULL, turn->patience));
  TRY(look_for_pattern(turn, AUDIT_QUESTION, &came_in));
  TRY(write_pattern(turn, AUDIT_ANSWER));
  return socket_send(turn->fd, &came_in, sizeof came_in, -1, turn->patience);
}

static void end_turn(struct turn *turn) {
  struct monitor *monitor = turn->monitor;
  descriptor_close(&turn->fd);
  free(turn);
  /* From here on the monitor and the links may be freed. */
  monitor->retest.threads--;
}

static void *take_turn(void *context) {
  struct turn *turn = context;
  turn->take(turn);
  end_turn(turn);
  return NULL;
}

/* A turn that cannot be taken shows as the asker's deadline. */
static void start_turn(struct turn turn) {
  struct turn *own = malloc(sizeof *own);
  if (!own) {
    descriptor_close(&turn.fd);
    return;
  }
  *own = turn;
  own->patience = (struct patience){-1, clock_now() + PATIENCE};
  turn.monitor->retest.threads++;
  pthread_t thread;
  if (thread_start(&thread, "lockstep retest", take_turn, own) == ncclSuccess) {
    pthread_detach(thread);
  } else {
    end_turn(own);
  }
}

static void hear_call(void *monitor, struct handshake *handshake) {
  start_turn((struct turn){
      .monitor = monitor, .take = answer, .rank = handshake->peer, .fd = handshake->control});
  handshake->control = -1;
}

void retest_serve(struct monitor *monitor) {
  pthread_mutex_init(&monitor->retest.touching, NULL);
  porter_serve(monitor->setup.porter, ERRAND_RETEST, hear_call, monitor);
}

void retest_begin(struct monitor *monitor, struct neighbour *neighbour, enum link_kind kind,
                  const struct note *finding, bool needs_failure) {
  struct retest *retest = &monitor->retest;
  if (retest->pattern) return;
  retest->link = &neighbour->links[kind];
  retest->rank = neighbour->rank;
  retest->finding = *finding;
  retest->needs_failure = needs_failure;
  retest->outcome = (struct retest_outcome){0};
  retest->pattern = audit_draw_pattern(retest->link->probed_at = clock_now());
  start_turn(
      (struct turn){.monitor = monitor,
                    .take = ask,
                    .rank = neighbour->rank,
                    .fd = -1,
                    .pass = porter_pass_for(monitor->setup.porter, neighbour->rank, ERRAND_RETEST),
                    .question = {kind, retest->pattern}});
}

static void add_fate(struct text *text, uint32_t sender, uint32_t receiver, bool has_arrived) {
  text_add(text, "from rank %u to rank %u %s", sender, receiver,
           has_arrived ? "arrived" : "did not arrive");
}

static void add_outcome(struct text *text, uint32_t rank, const struct retest *retest) {
  text_add(text, "\n  A fresh test pattern ");
  if (retest->outcome.is_known) {
    add_fate(text, rank, retest->rank, retest->outcome.went_out);
    text_add(text, ", and one ");
    add_fate(text, retest->rank, rank, retest->outcome.came_in);
  } else {
    text_add(text, "could not be tried in %d s: its kernel may be queued behind a waiting one",
             (int)(PATIENCE / SECOND));
  }
  text_add(text, ". What was lost is never sent again.\n  %s",
           retest->link->connection->transport->advice);
}

void retest_tick(struct monitor *monitor) {
  struct retest *retest = &monitor->retest;
  struct retest_outcome outcome = retest->outcome;
  if (!retest->pattern) return;
  if (!outcome.is_known && clock_now() - retest->link->probed_at < PATIENCE) return;
  retest->pattern = 0;
  bool has_failed = outcome.is_known && !(outcome.went_out && outcome.came_in);
  if (retest->needs_failure && !has_failed) return;
  struct text text = note_rest(&retest->finding);
  add_outcome(&text, monitor->setup.rank, retest);
  history_add(&text, &monitor->setup);
  verdict_propose(monitor, &retest->finding);
}
