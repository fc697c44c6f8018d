/* The handshake of a link, with a peer that says anything. */
#include "transport/handshake.h"

#include <unistd.h>

#include "base/error.h"
#include "os/descriptor.h"
#include "stage.h"

enum { MESSAGE_BYTES = 512 };

static int peer;

/* Zeros are a message in which all is well. */
static void turn(void) {
  char message[MESSAGE_BYTES] = {0};
  if (stage_is_spent()) shutdown(peer, SHUT_RDWR);
  stage_send(peer, message, sizeof message);
}

static ncclResult_t attempt(struct handshake *handshake, int *line) {
  char mine[HANDSHAKE_BLOB_BYTES] = {0};
  char theirs[HANDSHAKE_BLOB_BYTES];
  TRY(handshake_swap(handshake, mine, theirs, sizeof mine));
  return stage_pick(2) ? handshake_open_line(handshake, stage_pick(2), line) : ncclSuccess;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  stage_begin(data, size, turn);
  struct handshake handshake = {.cancel = -1, .peer = 1, .token = &(struct token){{0}}};
  stage_pair(&handshake.control, &peer);
  while (!handshake.is_broken) {
    int line = -1;
    handshake.both_know = false;
    stage_check_result(handshake_agree(&handshake, attempt(&handshake, &line)));
    descriptor_close(&line);
  }
  close(handshake.control);
  close(peer);
  return 0;
}
