#include "control/meeting_wire.h"

#include <string.h>
#include <unistd.h>

#include "base/clock.h"

static_assert(sizeof(struct meeting_introduction) == 84 && sizeof(struct cause) == 2052,
              "these layouts are the same in every wire version");

struct meeting_process meeting_this_process(int rank) {
  struct meeting_process process = {.rank = rank, .pid = getpid()};
  text_copy_name(process.host, sizeof process.host, log_host(), LOG_HOST_BYTES);
  return process;
}

void meeting_add_process(struct text *text, const struct meeting_process *process) {
  text_add(text, "rank %d (host %s, pid %d)", process->rank, process->host, process->pid);
}

void meeting_clean_process(struct meeting_process *process) {
  text_copy_name(process->host, sizeof process->host, process->host, sizeof process->host);
}

void meeting_clean_cause(struct cause *cause) {
  bool failure = cause->result > ncclSuccess && cause->result < ncclInProgress;
  if (!failure) cause->result = ncclRemoteError;
  text_copy_lines(cause->text, sizeof cause->text, cause->text, sizeof cause->text);
}

/* The header goes with the start of the data, so that the reader wakes once. */
void meeting_send(int fd, enum meeting_kind kind, const void *data, size_t bytes) {
  struct patience endless = {.cancel = -1, .deadline = NEVER};
  struct {
    struct meeting_header header;
    char data[sizeof(struct meeting_greeting)];
  } start;
  size_t first = bytes < sizeof start.data ? bytes : sizeof start.data;
  start.header = (struct meeting_header){.kind = kind, .bytes = (uint32_t)bytes};
  if (first > 0) memcpy(start.data, data, first);
  if (fd < 0 || socket_send(fd, &start, sizeof start.header + first, -1, endless) != ncclSuccess)
    return;
  if (first < bytes) socket_send(fd, (const char *)data + first, bytes - first, -1, endless);
}
