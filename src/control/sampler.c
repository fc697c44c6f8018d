#include "control/sampler.h"

static struct event *end_call(struct sampler *sampler, struct event *next) {
  if (sampler->is_in_call) *next++ = (struct event){.kind = EVENT_END};
  sampler->is_in_call = false;
  return next;
}

/* Each entry of the record says how many empty calls came just before it. */
static struct event *start_call(struct sampler *sampler, struct signature call,
                                struct event *next) {
  uint32_t missed = call.call - signature_bytes(call) - 1 - sampler->seen;
  next = end_call(sampler, next);
  if ((int32_t)missed > 0) *next++ = (struct event){.kind = EVENT_MISSED, .call.count = missed};
  *next++ = (struct event){.kind = EVENT_CALL, .call = call};
  sampler->seen = call.call;
  sampler->is_in_call = true;
  return next;
}

static struct event *look_at_transfers(struct sampler *sampler, const struct status *status,
                                       struct event *next) {
  struct entry latest = history_latest_transfers(status);
  if (!latest.ticket || (latest.ticket == sampler->transfers.ticket &&
                         signature_equal(latest.call, sampler->transfers.call)))
    return next;
  sampler->transfers = latest;
  *next++ = (struct event){.kind = EVENT_MARK, .call = latest.call};
  return next;
}

int sampler_look(struct sampler *sampler, const struct status *status,
                 struct event events[SAMPLER_MOST_EVENTS]) {
  int64_t before = clock_now();
  struct event *next = events;
  if (history_latest_collective(status).call.call != sampler->seen) {
    struct entry recent[RECORD_CALLS];
    for (int i = history_list(status, recent, RECORD_CALLS); i-- > 0;) {
      if ((int32_t)(recent[i].call.call - sampler->seen) > 0)
        next = start_call(sampler, recent[i].call, next);
    }
  }
  if (sampler->is_in_call && history_has_finished(status, sampler->seen))
    next = end_call(sampler, next);
  next = look_at_transfers(sampler, status, next);
  int64_t after = next > events ? clock_now() : before;
  for (struct event *each = events; each < next; each++) {
    each->at = after;
    each->within = after - sampler->looked_at;
  }
  sampler->looked_at = before;
  return (int)(next - events);
}
