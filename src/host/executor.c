#include "host/executor.h"

#include <stdlib.h>

#include "base/error.h"
#include "host/inspect.h"
#include "host/moves.h"
#include "host/waits.h"

ncclResult_t host_open(struct host **host, const struct wiring *wiring,
                       const struct host_setup *setup) {
  const struct plan *plan = setup->plan;
  const uint32_t *capacity = wiring->shape.capacity;
  uint32_t scratch_bytes = capacity[plan->checks_data ? PROTOCOL_SIMPLE : PROTOCOL_LL];
  size_t scratch = (size_t)VERB_COUNT * wiring->peers * scratch_bytes;
  size_t piece = capacity[PROTOCOL_SIMPLE];
  size_t head = round_up(sizeof **host + plan->channels * sizeof(struct channel), LINK_ALIGNMENT);
  struct host *made =
      aligned_alloc(LINK_ALIGNMENT, round_up(head + scratch + 2 * piece, LINK_ALIGNMENT));
  if (!made) return error_system("cannot allocate memory");
  *made = (struct host){.shape = wiring->shape,
                        .peers = wiring->peers,
                        .orderly = setup->orderly,
                        .can_shuttle = plan->has_spare ? setup->orderly : 0,
                        .spare_at = (size_t)plan->channels * plan->shape.channel_stride,
                        .status = setup->status,
                        .proxy = setup->proxy,
                        .reduce = reduce_choose(setup->widest),
                        .checks_data = plan->checks_data,
                        .scratch_bytes = scratch_bytes,
                        .scratch = (char *)made + head,
                        .multiplied = (char *)made + head + scratch,
                        .result = (char *)made + head + scratch + piece};
  for (uint32_t number = 0; number < plan->channels; number++) {
    struct channel *channel = &made->channels[number];
    *channel = (struct channel){.number = number};
    for (uint32_t peer = 0; peer < wiring->peers; peer++)
      channel->links[peer].ends = link_on_channel(wiring->ends[peer], &wiring->shape, number);
  }
  *host = made;
  return ncclSuccess;
}

void host_close(struct host *host) {
  free(host);
}

static bool is_meeting(enum stage stage) {
  return stage == STAGE_FIRST_MEETING || stage == STAGE_LAST_MEETING;
}

/* A peer that has sent anything in a stage has finished with all slots of the stages before. So a
 * run of small calls never reads a credit, whose cache line then stays with its writer. */
static void close_stage(const struct host *host, struct channel *channel, uint32_t peer) {
  struct link *link = &channel->links[peer];
  if (bit_test(host->orderly, peer) && link->received_now > 0 &&
      (int32_t)(link->sent - link->credit) > 0)
    link->credit = link->sent;
  if (bit_test(channel->shuttles, peer)) link->exchanged += link->sent_now;
  link->sent += link->sent_now;
  link->received += link->received_now;
  link->sent_now = link->received_now = 0;
}

static void enter(const struct host *host, struct channel *channel, enum stage stage) {
  for (uint32_t peer = 0; peer < host->peers; peer++) close_stage(host, channel, peer);
  channel->stage = stage;
  channel->shuttles = stage == STAGE_SLOTS ? shuttle_peers(host) : 0;
  channel->next_round = 0;
}

/* Puts our offer in the first meeting's first round, and reads the peers' in its second. Returns
 * the stage that follows it. */
SHARED enum stage bargain(const struct pass *pass, const struct round *round) {
  const struct link_shape *shape = &pass->host->shape;
  const struct offer *offer = &pass->host->windows.offer;
  EACH_PEER(peer, round->moves[GIVE].to) {
    offer_put(pass_outgoing(pass, &round->moves[GIVE], peer), shape, offer);
  }
  EACH_PEER(peer, round->moves[TAKE].from) {
    if (!offer_is_matched(pass_incoming(pass, &round->moves[TAKE], peer), shape, offer))
      return STAGE_SLOTS;
  }
  return STAGE_IN_PLACE;
}

SHARED struct round round_at(const struct pass *pass, uint32_t index) {
  return is_meeting(pass->stage) ? in_place_meeting(&pass->job, index)
                                 : algorithm_round(&pass->job, pass->number, index);
}

SHARED bool run_round(const struct pass *pass, uint32_t index) {
  struct channel *channel = pass->channel;
  enum stage next = STAGE_DONE;
  struct round round = round_at(pass, index);
  if (pass->stage == STAGE_IN_PLACE) {
    round = in_place_round(&pass->job, round);
    next = STAGE_LAST_MEETING;
  } else {
    if (waits_find(pass, &round)) return false;
    if (pass->checks_data && !inspect_round(*pass, round)) return false;
    if (pass->stage == STAGE_FIRST_MEETING) next = bargain(pass, &round);
  }
  moves_run(pass, &round);
  if (pass->stage != STAGE_IN_PLACE) waits_end(pass, &round);
  channel->vigil = (struct vigil){0};
  channel->next_round = index + 1;
  uint32_t rounds =
      is_meeting(pass->stage) ? MEETING_ROUNDS : algorithm_rounds(&pass->job, pass->number);
  if (index + 1 < rounds) return true;
  channel->stage = next;
  if (next != STAGE_DONE) enter(pass->host, channel, next);
  return true;
}

/* Each of these says whether anything moved. */

static bool advance_any(const struct host *host, struct channel *channel) {
  struct pass pass = pass_of(host, channel);
  return run_round(&pass, channel->next_round);
}

static bool is_short(const struct host *host) {
  const struct job *job = &host->task.job;
  return job->algorithm == ALGORITHM_ONE_SHOT && job->channels == 1 && job->tiles == 1 &&
         !host->checks_data;
}

/* A one-shot call of one tile has at most two rounds. Its time is all latency, so each collective
 * gets a copy of them in which all that is_short knows is constant. */
SHARED bool advance_short_as(const struct host *host, struct channel *channel,
                             enum collective collective) {
  struct pass pass = pass_of(host, channel);
  pass.job.collective = (uint8_t)collective;
  pass.job.algorithm = ALGORITHM_ONE_SHOT;
  pass.job.channels = pass.job.tiles = 1;
  pass.job.longer_channels = pass.number = 0;
  pass.stage = STAGE_SLOTS;
  pass.checks_data = false;
  bool moved = channel->next_round == 0 && run_round(&pass, 0);
  if (channel->next_round == 0 || channel->stage == STAGE_DONE) return moved;
  return run_round(&pass, 1) || moved;
}

static bool advance_short(const struct host *host, struct channel *channel) {
  switch (host->task.job.collective) {
    case COLLECTIVE_BROADCAST: return advance_short_as(host, channel, COLLECTIVE_BROADCAST);
    case COLLECTIVE_REDUCE: return advance_short_as(host, channel, COLLECTIVE_REDUCE);
    case COLLECTIVE_ALL_GATHER: return advance_short_as(host, channel, COLLECTIVE_ALL_GATHER);
    case COLLECTIVE_REDUCE_SCATTER:
      return advance_short_as(host, channel, COLLECTIVE_REDUCE_SCATTER);
    default: return advance_short_as(host, channel, COLLECTIVE_ALL_REDUCE);
  }
}

struct task *host_task(struct host *host) {
  return &host->task;
}

void host_begin(struct host *host, const struct windows_in_call *windows) {
  const struct task *task = &host->task;
  if (windows) host->windows = *windows;
  host->is_short = !windows && is_short(host);
  for (uint32_t number = 0; number < task->job.channels; number++) {
    struct channel *channel = &host->channels[number];
    channel->call += task->calls;
    enter(host, channel, windows ? STAGE_FIRST_MEETING : STAGE_SLOTS);
  }
  host->flushing = (struct vigil){0};
  /* A flag of its own, or the monitor could take half of an older entry for part of this one. */
  uint32_t call = host_call_number(host);
  record_collective(&host->status->record, task->signature, call, task->calls,
                    call << 2 | TICKET_OF_HOST);
}

enum host_state host_advance(struct host *host) {
  bool moved = false;
  bool done = true;
  for (uint32_t number = 0; number < host->task.job.channels; number++) {
    struct channel *channel = &host->channels[number];
    if (channel->stage == STAGE_DONE) continue;
    moved |= host->is_short ? advance_short(host, channel) : advance_any(host, channel);
    done &= channel->stage == STAGE_DONE;
  }
  if (host->proxy && !(done && proxy_is_flushed(host->proxy, false))) {
    moved |= proxy_turn(host->proxy);
    done = false;
  }
  if (done) word_store(&host->status->finished, host_call_number(host));
  return done ? HOST_DONE : moved ? HOST_MOVED : HOST_BLOCKED;
}

void host_note_waiting(struct host *host) {
  bool only_flushes = true;
  for (uint32_t number = 0; number < host->task.job.channels; number++) {
    struct channel *channel = &host->channels[number];
    only_flushes &= channel->stage == STAGE_DONE;
    if (channel->stage == STAGE_DONE || channel->stage == STAGE_IN_PLACE) continue;
    struct pass pass = pass_of(host, channel);
    struct round round = round_at(&pass, channel->next_round);
    EACH_PEER(peer, waits_find(&pass, &round)) {
      waits_show_lack(&pass, &round, peer);
      status_note_wait(host->status, number, peer, &channel->vigil);
    }
  }
  if (only_flushes) vigil_show(&host->flushing, &host->status->flushing, false);
}

/* Only channel 0 takes part in every call, so only its call numbers are the program's. */
uint32_t host_call_number(const struct host *host) {
  return host->channels[0].call;
}
