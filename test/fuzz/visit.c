/* A rank in init, with a meeting point that answers anything. */
#include "control/visit.h"

#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "stage.h"

enum { GATHER_BYTES = 64 };

static const uint32_t BYTES[MEETING_RUMOUR + 1] = {
    [MEETING_SEATED] = sizeof(struct meeting_process),
    [MEETING_VERDICT] = sizeof(struct cause),
    [MEETING_WELCOME] = sizeof(struct meeting_welcome),
    [MEETING_LATE] = ERROR_TEXT_BYTES - 1,
    [MEETING_GATHER] = GATHER_BYTES,
    [MEETING_RUMOUR] = sizeof(struct contact),
};

static int meeting_point;

static void turn(void) {
  struct {
    struct meeting_header header;
    char data[sizeof(struct cause)];
  } message;
  uint32_t kind = stage_pick(MEETING_RUMOUR + 1);
  if (stage_is_spent()) {
    shutdown(meeting_point, SHUT_RDWR);
  } else if (kind == 0) {
    stage_pass_time();
  } else {
    message.header = (struct meeting_header){kind, BYTES[kind]};
    memset(message.data, 'x', sizeof message.data);
    stage_send(meeting_point, &message, sizeof message.header + BYTES[kind]);
  }
}

static ncclResult_t go_through_init(struct visit *visit) {
  struct meeting_welcome welcome;
  char gathered[GATHER_BYTES];
  struct contact parent;
  TRY(visit_await(visit, MEETING_WELCOME, &welcome, sizeof welcome));
  TRY(visit_await(visit, MEETING_GATHER, gathered, sizeof gathered));
  TRY(visit_await(visit, MEETING_RUMOUR, &parent, sizeof parent));
  TRY(visit_note_wait(visit));
  return visit_report(visit, &(struct cause){ncclSystemError, "a failure of this rank's"});
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  stage_begin(data, size, turn);
  struct visit visit;
  struct unique_id id = {.fixed = stage_pick(2)};
  visit_prepare(&visit, &id, 1, 2, stage_pick(2) ? 60 * SECOND : NEVER,
                (struct lookout){.cancel = -1});
  stage_pair(&visit.fd, &meeting_point);
  ncclResult_t result = go_through_init(&visit);
  REQUIRE(result != ncclSuccess);
  stage_check_result(result);
  close(visit.fd);
  close(meeting_point);
  return 0;
}
