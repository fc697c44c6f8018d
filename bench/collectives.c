#include "collectives.h"

#include <string.h>

#include "fail.h"
#include "kinds.h"

enum { BLOCK_ALIGNMENT = 16 }; /* of the blocks of a wide buffer, as in nccl-tests */

static double whole_size(int) {
  return 1;
}

static double others_share(int ranks) {
  return (double)(ranks - 1) / ranks;
}

static double others_share_twice(int ranks) {
  return 2 * others_share(ranks);
}

/* The links take turns, so each has a share of the time. */
static double round_trip(int ranks) {
  return ranks;
}

static ncclResult_t all_reduce(const Library *api, const Call *c) {
  return api->ncclAllReduce(c->input, c->output, c->count, c->type, c->op, c->comm, c->stream);
}

static ncclResult_t broadcast(const Library *api, const Call *c) {
  return api->ncclBroadcast(c->input, c->output, c->count, c->type, c->root, c->comm, c->stream);
}

static ncclResult_t reduce(const Library *api, const Call *c) {
  return api->ncclReduce(c->input, c->output, c->count, c->type, c->op, c->root, c->comm,
                         c->stream);
}

static ncclResult_t all_gather(const Library *api, const Call *c) {
  return api->ncclAllGather(c->input, c->output, c->count, c->type, c->comm, c->stream);
}

static ncclResult_t reduce_scatter(const Library *api, const Call *c) {
  return api->ncclReduceScatter(c->input, c->output, c->count, c->type, c->op, c->comm, c->stream);
}

static ncclResult_t alltoall(const Library *api, const Call *c) {
  return api->ncclAlltoAll(c->input, c->output, c->count, c->type, c->comm, c->stream);
}

static ncclResult_t gather(const Library *api, const Call *c) {
  return api->ncclGather(c->input, c->output, c->count, c->type, c->root, c->comm, c->stream);
}

static ncclResult_t scatter(const Library *api, const Call *c) {
  return api->ncclScatter(c->input, c->output, c->count, c->type, c->root, c->comm, c->stream);
}

static int previous(int rank, int ranks) {
  return (rank + ranks - 1) % ranks;
}

static ncclResult_t sendrecv(const Library *api, const Call *c) {
  api->ncclGroupStart();
  ncclResult_t sent =
      api->ncclSend(c->input, c->count, c->type, (c->rank + 1) % c->ranks, c->comm, c->stream);
  ncclResult_t received =
      api->ncclRecv(c->output, c->count, c->type, previous(c->rank, c->ranks), c->comm, c->stream);
  ncclResult_t ended = api->ncclGroupEnd();
  if (sent != ncclSuccess) return sent;
  return received != ncclSuccess ? received : ended;
}

/* The data goes once round the ranks: between two, there and back. */
static ncclResult_t pingpong(const Library *api, const Call *c) {
  if (c->ranks == 1) return sendrecv(api, c);
  ncclResult_t result = ncclSuccess;
  for (int step = 0; step < 2 && result == ncclSuccess; step++) {
    bool sends = (step == 0) == (c->rank == 0);
    result = sends ? api->ncclSend(c->input, c->count, c->type, (c->rank + 1) % c->ranks, c->comm,
                                   c->stream)
                   : api->ncclRecv(c->output, c->count, c->type, previous(c->rank, c->ranks),
                                   c->comm, c->stream);
  }
  return result;
}

#define NAMED(function) .name = #function, .call = (function)
static const Collective collectives[] = {
    {NAMED(all_reduce), others_share_twice, .source = FROM_ALL_REDUCED},
    {NAMED(broadcast), whole_size, .source = FROM_ROOT},
    {NAMED(reduce), whole_size, FROM_ALL_REDUCED, .output_only_at_root = true},
    {NAMED(all_gather), others_share, .source = FROM_EACH_IN_TURN},
    {NAMED(reduce_scatter), others_share, FROM_ALL_REDUCED, .wide_input = true},
    {NAMED(alltoall), others_share, FROM_EACH_IN_TURN, .wide_input = true,
     .undefined_in_place = true},
    {NAMED(gather), others_share, FROM_EACH_IN_TURN, .output_only_at_root = true},
    {NAMED(scatter), others_share, FROM_ROOT, .wide_input = true},
    {NAMED(sendrecv), whole_size, FROM_PREVIOUS, .undefined_in_place = true},
    {NAMED(pingpong), round_trip, FROM_PREVIOUS, .undefined_in_place = true},
};
#undef NAMED

const Collective *collectives_find(const char *name) {
  for (size_t i = 0; i < COUNT_OF(collectives); i++) {
    if (strcmp(collectives[i].name, name) == 0) return &collectives[i];
  }
  FAIL("there is no benchmark of %s", name);
}

const Collective *collectives_at(size_t index) {
  return index < COUNT_OF(collectives) ? &collectives[index] : NULL;
}

bool collectives_has_root(const Collective *collective) {
  return collective->source == FROM_ROOT || collective->output_only_at_root;
}

int collectives_input_blocks(const Collective *collective, int ranks) {
  return collective->wide_input ? ranks : 1;
}

int collectives_output_blocks(const Collective *collective, int ranks) {
  return collective->source == FROM_EACH_IN_TURN ? ranks : 1;
}

void collectives_fit(const Collective *collective, int ranks, size_t size, Case *test) {
  bool is_wide = collective->wide_input || collective->source == FROM_EACH_IN_TURN;
  size_t blocks = is_wide ? (size_t)ranks : 1;
  size_t element = kinds_types[test->type].size;
  size_t unit = is_wide ? BLOCK_ALIGNMENT : element;
  size_t block_bytes = size / blocks / unit * unit;
  test->count = block_bytes / element;
  test->size = block_bytes * blocks;
}

void collectives_expect(const Collective *collective, const Pattern *pattern, int root, int rank,
                        int block, void *elements) {
  Pattern source = *pattern;
  source.block = collective->wide_input ? rank : 0;
  switch (collective->source) {
    case FROM_ALL_REDUCED: pattern_reduced(&source, elements); break;
    case FROM_ROOT: pattern_input(&source, root, elements); break;
    case FROM_EACH_IN_TURN: pattern_input(&source, block, elements); break;
    case FROM_PREVIOUS: pattern_input(&source, previous(rank, pattern->ranks), elements); break;
  }
}
