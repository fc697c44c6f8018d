#include "comm/group.h"

#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "comm/estimate.h"
#include "comm/life.h"
#include "comm/standing.h"

enum { FEW = 16, MOST_DEPTH = 1 << 10, MOST_ENTRIES = 1 << 20 };

struct list {
  void *entries;
  size_t count;
};

struct group {
  unsigned depth;
  ncclResult_t poison;
  const struct ncclComm *managed; /* by the first chore that frees nothing */
  struct list early_chores;
  struct list requests;
  struct list late_chores;
};

static thread_local struct group open_group;
/* Where a group's requests stay until there are more. */
static thread_local struct request few_requests[FEW];

ncclResult_t group_poison(ncclResult_t result) {
  if (open_group.depth > 0) open_group.poison = result;
  return result;
}

ncclResult_t group_refuse(ncclResult_t result) {
  return error_publish(group_poison(result));
}

/* For one more entry. The capacity is the next power of two. */
static ncclResult_t make_room(struct list *list, size_t entry_bytes) {
  if (list->count == MOST_ENTRIES) {
    return error_set(ncclInvalidUsage,
                     "a group holds at most %d calls. Is an ncclGroupEnd missing?", MOST_ENTRIES);
  }
  if ((list->count & (list->count - 1)) != 0) return ncclSuccess;
  bool is_few = list->entries == few_requests;
  void *entries = realloc(is_few ? NULL : list->entries, larger(2 * list->count, 1) * entry_bytes);
  if (!entries) return error_system("cannot allocate memory");
  if (is_few) memcpy(entries, few_requests, sizeof few_requests);
  list->entries = entries;
  return ncclSuccess;
}

static ncclResult_t note_call(const struct request *request) {
  struct list *list = &open_group.requests;
  if (list->count == 0) list->entries = few_requests;
  if (list->count >= FEW) TRY(make_room(list, sizeof *request));
  ((struct request *)list->entries)[list->count++] = *request;
  return ncclSuccess;
}

ncclResult_t group_call(struct request *request) {
  ncclResult_t result = standing_check_open(request->comm);
  if (result == ncclSuccess && open_group.depth > 0) result = note_call(request);
  if (result != ncclSuccess) return group_refuse(result);
  life_hold(request->comm);
  if (open_group.depth > 0) return ncclSuccess;
  result = call_issue_alone(request);
  life_release(request->comm);
  return result;
}

static ncclResult_t note_chore(const struct chore *chore) {
  const struct ncclComm *managed = open_group.managed;
  if (!chore->frees && managed && managed->settings.blocking != chore->comm->settings.blocking) {
    return error_set(ncclInvalidArgument,
                     "%s: one group cannot manage both blocking and non-blocking communicators",
                     chore->function);
  }
  struct list *list = chore->follows_calls ? &open_group.late_chores : &open_group.early_chores;
  TRY(make_room(list, sizeof *chore));
  TRY(chore_keep((struct chore *)list->entries + list->count, chore));
  list->count++;
  if (!chore->frees && !managed) open_group.managed = chore->comm;
  return ncclSuccess;
}

ncclResult_t group_chore(const struct chore *chore) {
  struct chore kept;
  ncclResult_t result = open_group.depth > 0 ? note_chore(chore) : chore_keep(&kept, chore);
  if (result == ncclSuccess) return open_group.depth > 0 ? result : chore_run(&kept, 1, true);
  group_refuse(result);
  chore_call_off(chore, result);
  return result;
}

/* Only what comes last may go on in the background. */
static ncclResult_t act(const struct group *group) {
  bool is_more = group->requests.count + group->late_chores.count > 0;
  ncclResult_t result = chore_run(group->early_chores.entries, group->early_chores.count, !is_more);
  result = chore_combine(result, call_issue(group->requests.entries, group->requests.count));
  return chore_combine(result,
                       chore_run(group->late_chores.entries, group->late_chores.count, true));
}

static ncclResult_t discard(const struct group *group) {
  chore_drop(group->early_chores.entries, group->early_chores.count, group->poison);
  chore_drop(group->late_chores.entries, group->late_chores.count, group->poison);
  return group->poison;
}

static void dissolve(const struct group *group) {
  const struct request *requests = group->requests.entries;
  for (size_t i = 0; i < group->requests.count; i++) life_release(requests[i].comm);
  free(group->early_chores.entries);
  if (group->requests.count > FEW) free(group->requests.entries);
  free(group->late_chores.entries);
}

ncclResult_t group_start(void) {
  if (open_group.depth == MOST_DEPTH) {
    return group_refuse(error_set(
        ncclInvalidUsage, "groups nest at most %d deep. Is an ncclGroupEnd missing?", MOST_DEPTH));
  }
  open_group.depth++;
  return ncclSuccess;
}

/* With `estimate`, the group is only simulated. */
static ncclResult_t close_group(const char *function, float *estimate) {
  if (open_group.depth == 0) {
    return group_refuse(
        error_set(ncclInvalidUsage, "%s: this thread has no ncclGroupStart to match", function));
  }
  if (--open_group.depth > 0) return ncclSuccess;
  struct group group = open_group;
  open_group = (struct group){0};
  if (estimate) *estimate = estimate_microseconds(group.requests.entries, group.requests.count);
  ncclResult_t result = group.poison || estimate ? discard(&group) : act(&group);
  dissolve(&group);
  return result;
}

ncclResult_t group_end(void) {
  return close_group("ncclGroupEnd", NULL);
}

ncclResult_t group_simulate(float *microseconds) {
  return close_group("ncclGroupSimulateEnd", microseconds);
}
