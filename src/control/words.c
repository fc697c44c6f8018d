#include "control/words.h"

#include <inttypes.h>

#include "protocol/scalar.h"

void words_add_process(struct text *text, const struct profile *profile) {
  text_add(text, "(host %s, pid %d)", profile->host_name, profile->pid);
}

void words_add_rank(struct text *text, const struct monitor_setup *setup, uint32_t rank) {
  text_add(text, "rank %u ", rank);
  words_add_process(text, &setup->profiles[rank]);
}

void words_add_device(struct text *text, const struct monitor_setup *setup, uint32_t rank) {
  if (setup->profiles[rank].device >= 0) text_add(text, " on GPU %d", setup->profiles[rank].device);
}

void words_add_communicator(struct text *text, const char *name) {
  if (name[0]) text_add(text, " on communicator \"%s\"", name);
}

/* Collectives that only move data are signed by their bytes, whatever the program's type. */
void words_add_collective(struct text *text, struct signature signature) {
  struct call call = signature_call(signature);
  text_add(text, "%s ", collective_name(call.collective));
  if (call.collective == COLLECTIVE_BROADCAST || call.collective == COLLECTIVE_ALL_GATHER) {
    text_add(text, "bytes=%" PRIu64, call.count);
  } else {
    text_add(text, "count=%" PRIu64 " %s %s", call.count, type_name(call.type), op_name(call.op));
  }
  if (call.collective == COLLECTIVE_BROADCAST || call.collective == COLLECTIVE_REDUCE)
    text_add(text, " root=%u", call.root);
}

/* A transfer is signed by its bytes, and brings the program's type along. */
void words_add_transfer(struct text *text, struct signature signature) {
  struct call call = signature_call(signature);
  uint64_t element = call.type < ncclNumTypes ? type_bytes(call.type) : 1;
  text_add(text, "%s count=%" PRIu64 " %s, %" PRIu64 " bytes", collective_name(call.collective),
           call.count / element, type_name(call.type), call.count);
}

void words_add_call(struct text *text, struct signature entry) {
  struct call call = signature_call(entry);
  if (call.collective < COLLECTIVE_COUNT) {
    words_add_collective(text, entry);
    return;
  }
  words_add_transfer(text, entry);
  if (call.collective == TRANSFER_SEND) text_add(text, " to rank %u", call.root);
  if (call.collective == TRANSFER_RECEIVE) text_add(text, " from rank %u", call.root);
  if (signature_bytes(entry)) text_add(text, ", in a group of %u", signature_bytes(entry) + 1);
}
