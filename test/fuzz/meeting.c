/* The meeting point and its gate, with callers that say anything in any order. */
#include "control/meeting.h"

#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "control/meeting_wire.h"
#include "control/version.h"
#include "os/descriptor.h"
#include "os/thread.h"
#include "stage.h"

enum { CALLERS = 4 };

static struct unique_id id;
static union address gate;
static int bell;
static int callers[CALLERS];
static int rank_count;

static void hang_up(int *caller) {
  if (*caller >= 0) close(*caller);
  *caller = -1;
}

static void prove(int fd) {
  struct proof proof;
  REQUIRE(proof_make(&proof, PROOF_PASS, 0, &id.token, &gate) == ncclSuccess);
  stage_send(fd, &proof, sizeof proof);
}

static void request(int rank, enum meeting_kind kind) {
  struct {
    struct meeting_header header;
    union {
      struct meeting_greeting greeting;
      struct meeting_trouble trouble;
      struct meeting_rumour rumour;
    };
  } message;
  memset(&message, 0, sizeof message);
  size_t bytes = 0;
  switch (kind) {
    case MEETING_GREETING: bytes = sizeof message.greeting; break;
    case MEETING_TROUBLE: bytes = sizeof message.trouble; break;
    case MEETING_FAILURE: bytes = sizeof(struct cause); break;
    case MEETING_GATHER: bytes = 16; break;
    case MEETING_RUMOUR: bytes = sizeof message.rumour; break;
    default: break;
  }
  message.header = (struct meeting_header){kind, (uint32_t)bytes};
  message.greeting.introduction =
      (struct meeting_introduction){version_wire(), rank_count, rank == 0, {.rank = rank}};
  message.greeting.timeout = stage_pick(2) ? 5 * SECOND : NEVER;
  stage_send(callers[rank], &message, sizeof message.header + bytes);
}

static void leave(void) {
  for (int rank = 0; rank < CALLERS; rank++) hang_up(&callers[rank]);
  bell_ring(bell);
  stage_wait(SECOND);
}

static void act(int rank) {
  uint32_t deed = stage_pick(MEETING_RUMOUR + 3);
  if (callers[rank] < 0) {
    callers[rank] = stage_call(&gate);
    prove(callers[rank]);
    request(rank, deed == MEETING_TROUBLE ? MEETING_TROUBLE : MEETING_GREETING);
  } else if (deed <= MEETING_RUMOUR) {
    request(rank, deed);
  } else if (deed == MEETING_RUMOUR + 1) {
    hang_up(&callers[rank]);
  } else {
    stage_pass_time();
  }
}

static void turn(void) {
  if (stage_is_spent()) {
    leave();
  } else {
    act((int)stage_pick(CALLERS));
  }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  stage_begin(data, size, turn);
  memset(callers, -1, sizeof callers);
  rank_count = 1 + (int)stage_pick(CALLERS);
  REQUIRE(address_local(&gate) == ncclSuccess && bell_open(&bell) == ncclSuccess);
  id = (struct unique_id){.fixed = stage_pick(2), .contact = contact_of(&gate)};
  struct meeting *meeting;
  REQUIRE(meeting_open(&meeting, &id, (struct port_range){0}, bell, "none") == ncclSuccess);
  meeting_conduct(meeting);
  meeting_linger(meeting);
  stage_check_text(error_text());
  meeting_close(meeting);
  leave();
  descriptor_close(&bell);
  return 0;
}
