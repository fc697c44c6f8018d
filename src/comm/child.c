#include "comm/child.h"

#include <stdlib.h>
#include <string.h>

#include "comm/ending.h"
#include "comm/group.h"
#include "comm/init.h"
#include "comm/life.h"
#include "comm/reunion.h"
#include "os/descriptor.h"
#include "os/poller.h"

/* What a rank asks of a split. */
struct wish {
  int32_t color;
  int32_t key;
  uint32_t rank;
};

struct offspring {
  struct init init; /* without a communicator on a rank that a split leaves out */
  ncclResult_t (*meet)(struct offspring *offspring, struct bootstrap **bootstrap);
  struct ncclComm *parent;
  int cancel;        /* polls readable once the parent or the child is aborted */
  uint32_t *members; /* with room for all the parent's ranks */
  uint32_t count;
  bool shrinks; /* only the members meet, and not all of the parent's ranks first */
  struct wish wish;
  bool halts;
};

/* The members, in their order, become the child's ranks. */
static struct reunion reunion_of(const struct offspring *offspring) {
  struct reunion reunion = {offspring->init.function, offspring->members, offspring->count, 0};
  while (reunion.members[reunion.place] != offspring->parent->rank) reunion.place++;
  return reunion;
}

static ncclResult_t meet_members(struct offspring *offspring, struct bootstrap **bootstrap) {
  const struct init *init = &offspring->init;
  struct reunion reunion = reunion_of(offspring);
  init->comm->rank = reunion.place;
  init->comm->ranks = reunion.count;
  return reunion_meet(offspring->parent, &reunion, &init->comm->settings, init_trouble(init),
                      offspring->cancel, bootstrap);
}

static int compare_wishes(const void *one, const void *other) {
  const struct wish *a = one;
  const struct wish *b = other;
  if (a->key != b->key) return a->key < b->key ? -1 : 1;
  return (a->rank > b->rank) - (a->rank < b->rank);
}

static ncclResult_t find_color(struct offspring *offspring, struct wish *wishes) {
  const struct ncclComm *parent = offspring->parent;
  TRY(reunion_gather(parent, offspring->init.function, offspring->cancel, &offspring->wish, wishes,
                     sizeof *wishes));
  for (uint32_t rank = 0; rank < parent->ranks; rank++) wishes[rank].rank = rank;
  wishes[parent->rank].color = offspring->wish.color;
  qsort(wishes, parent->ranks, sizeof *wishes, compare_wishes);
  for (uint32_t i = 0; i < parent->ranks; i++) {
    if (wishes[i].color == offspring->wish.color)
      offspring->members[offspring->count++] = wishes[i].rank;
  }
  return ncclSuccess;
}

static ncclResult_t meet_color(struct offspring *offspring, struct bootstrap **bootstrap) {
  struct wish *wishes = calloc(offspring->parent->ranks, sizeof *wishes);
  if (!wishes) return error_system("cannot allocate memory");
  ncclResult_t result = find_color(offspring, wishes);
  free(wishes);
  return result == ncclSuccess && offspring->init.comm ? meet_members(offspring, bootstrap)
                                                       : result;
}

static ncclResult_t meet_survivors(struct offspring *offspring, struct bootstrap **bootstrap) {
  if (offspring->halts) ending_halt(offspring->parent);
  return meet_members(offspring, bootstrap);
}

static bool is_id(const ncclUniqueId *id) {
  static const ncclUniqueId none;
  return memcmp(id, &none, sizeof none) != 0;
}

static ncclResult_t find_id(struct offspring *offspring, ncclUniqueId *ids) {
  struct init *init = &offspring->init;
  const struct ncclComm *parent = offspring->parent;
  TRY(reunion_gather(parent, init->function, offspring->cancel, &init->id, ids, sizeof *ids));
  const ncclUniqueId *first = NULL;
  for (const ncclUniqueId *id = ids; id < ids + parent->ranks; id++) {
    if (!is_id(id)) continue;
    if (!first) first = id;
    if (memcmp(id, first, sizeof *id) == 0) continue;
    return error_set(ncclInvalidArgument,
                     "%s: ranks %td and %td passed different ids. Only one member should call "
                     "ncclCommGetUniqueId.",
                     init->function, first - ids, id - ids);
  }
  if (!first) {
    return error_set(ncclInvalidArgument,
                     "%s: uniqueId is NULL on every member. The one that called "
                     "ncclCommGetUniqueId must pass it.",
                     init->function);
  }
  init->id = *first;
  return ncclSuccess;
}

/* They wait at the id's meeting point, and would hear of the members' failure in no other way. */
static ncclResult_t tell_newcomers(struct offspring *offspring, ncclResult_t result) {
  struct init *init = &offspring->init;
  struct bootstrap *never_opened = NULL;
  error_save(&init->trouble, result);
  if (is_id(&init->id)) init_meet(init, offspring->cancel, &never_opened);
  return error_restore(&init->trouble);
}

static ncclResult_t meet_newcomers(struct offspring *offspring, struct bootstrap **bootstrap) {
  ncclUniqueId *ids = calloc(offspring->parent->ranks, sizeof *ids);
  if (!ids) return error_system("cannot allocate memory");
  ncclResult_t result = find_id(offspring, ids);
  free(ids);
  offspring->init.comm->ranks = offspring->count;
  if (result != ncclSuccess) return tell_newcomers(offspring, result);
  return init_meet(&offspring->init, offspring->cancel, bootstrap);
}

static ncclResult_t meet(struct offspring *offspring, struct bootstrap **bootstrap) {
  const struct ncclComm *child = offspring->init.comm;
  TRY(poller_open(&offspring->cancel));
  TRY(poller_add(offspring->cancel, offspring->parent->alarm, offspring));
  if (child && child->alarm >= 0) TRY(poller_add(offspring->cancel, child->alarm, offspring));
  return offspring->meet(offspring, bootstrap);
}

static ncclResult_t run(const struct chore *chore) {
  struct offspring *offspring = chore->context;
  struct bootstrap *bootstrap = NULL;
  ncclResult_t result = meet(offspring, &bootstrap);
  result = chore->child ? init_build(&offspring->init, bootstrap, result) : error_publish(result);
  descriptor_close(&offspring->cancel);
  free(offspring->members);
  return result;
}

static void drop(const struct chore *chore) {
  const struct offspring *offspring = chore->context;
  if (chore->child) init_drop(&offspring->init);
  free(offspring->members);
}

/* The other ranks may know this one by its number in the child. */
static ncclResult_t describe_refusal(const struct ncclComm *parent, ncclResult_t failure) {
  return error_set(failure, "its call on rank %u of the parent was refused: %s", parent->rank,
                   error_text());
}

/* Comes to the call's first meeting only with the thread's error. */
static void tell_others(const struct offspring *offspring, ncclResult_t failure) {
  const struct ncclComm *parent = offspring->parent;
  const struct init *init = &offspring->init;
  struct cause trouble;
  struct bootstrap *never_opened = NULL;
  error_save(&trouble, describe_refusal(parent, failure));
  if (offspring->shrinks) {
    struct reunion reunion = reunion_of(offspring);
    reunion_meet(parent, &reunion, &parent->settings, &trouble, parent->alarm, &never_opened);
  } else {
    reunion_meet_all(parent, init->function, &trouble, parent->alarm, &never_opened);
  }
  if (is_id(&init->id))
    bootstrap_withdraw(&init->id, (int)parent->rank, (int)offspring->count,
                       error_restore(&trouble));
}

/* The failure may be that of another call in the group. */
static void withdraw(const struct chore *chore, ncclResult_t failure) {
  struct cause cause = {.result = failure};
  error_copy_last(cause.text);
  tell_others(chore->context, error_restore(&cause));
}

static ncclResult_t prepare(struct offspring *offspring, const struct birth *birth) {
  offspring->init.function = birth->function;
  offspring->init.handle = birth->handle;
  offspring->parent = birth->parent;
  offspring->cancel = -1;
  offspring->members = calloc(birth->parent->ranks, sizeof *offspring->members);
  return offspring->members ? ncclSuccess : group_refuse(error_system("cannot allocate memory"));
}

static ncclResult_t refuse(const struct offspring *offspring, ncclResult_t result) {
  life_hold(offspring->parent);
  tell_others(offspring, group_refuse(result));
  life_release(offspring->parent);
  free(offspring->members);
  return result;
}

/* As in NCCL, only the parent's state shows that the work goes on. */
static ncclResult_t submit(struct offspring *offspring, const struct birth *birth, bool has_child) {
  ncclResult_t result = birth->refusal;
  if (result == ncclSuccess && has_child)
    result = init_prepare_child(&offspring->init, birth->parent, birth->config);
  if (result != ncclSuccess) return refuse(offspring, result);
  result = group_chore(&(struct chore){.function = offspring->init.function,
                                       .comm = offspring->parent,
                                       .child = offspring->init.comm,
                                       .run = run,
                                       .drop = drop,
                                       .withdraw = withdraw,
                                       .context = offspring,
                                       .context_bytes = sizeof *offspring,
                                       .may_go_on = true});
  return result == ncclInProgress ? ncclSuccess : result;
}

ncclResult_t child_split(const struct birth *birth, int color, int key) {
  struct offspring offspring = {.meet = meet_color, .wish = {color, key, birth->parent->rank}};
  TRY(prepare(&offspring, birth));
  return submit(&offspring, birth, color != NCCL_SPLIT_NOCOLOR);
}

ncclResult_t child_shrink(const struct birth *birth, const int *excluded, int count, bool halts) {
  struct offspring offspring = {.meet = meet_survivors, .shrinks = true, .halts = halts};
  TRY(prepare(&offspring, birth));
  /* First a mark for each excluded rank, then the list of the others in the same array. */
  uint32_t *members = offspring.members;
  for (int i = 0; i < count; i++) members[excluded[i]] = 1;
  for (uint32_t rank = 0; rank < birth->parent->ranks; rank++) {
    if (!members[rank]) members[offspring.count++] = rank;
  }
  return submit(&offspring, birth, true);
}

ncclResult_t child_refuse_list(const struct birth *birth) {
  group_refuse(birth->refusal);
  family_keep_refusal(birth->parent->family, birth->function,
                      describe_refusal(birth->parent, birth->refusal));
  return birth->refusal;
}

ncclResult_t child_grow(const struct birth *birth, int ranks, const ncclUniqueId *id) {
  struct offspring offspring = {.meet = meet_newcomers, .count = (uint32_t)ranks};
  if (id) offspring.init.id = *id;
  TRY(prepare(&offspring, birth));
  return submit(&offspring, birth, true);
}
