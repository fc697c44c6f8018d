/* A strand: one TCP connection, which carries the frames of some of a relay's channels, both ways.
 * Strands have no channel in common, so each may be moved by a thread of its own. */
#pragma once

#include <sys/uio.h>

#include "transport/relay.h"

/* Frames on their way out: at most one from each channel, written with one call where they fit. */
struct batch {
  struct frame frames[MAX_CHANNELS];
  struct iovec parts[2 * MAX_CHANNELS]; /* each frame, then its data */
  size_t count;                         /* of parts */
  size_t written;
};

/* A read asks for more than is needed, so that small frames come many to a call. */
struct lookahead {
  char bytes[16 << 10];
  size_t used;
  size_t filled;
  bool is_dry; /* the last read emptied the socket */
};

struct strand {
  struct relay *relay;
  uint32_t first_channel;
  uint32_t stride; /* to its next channel */
  int fd;
  bool has_ended; /* nothing more can arrive */
  bool cannot_write;
  struct traffic traffic;
  char *unflagged; /* LL data: a slot's worth coming in, and one for each frame going out */
  struct batch batch;
  struct lookahead ahead;
  struct frame arriving;
  size_t frame_read;
  size_t data_read;
};

/* Leaves `fd` to the caller. Whatever the result, strand_close follows. */
ncclResult_t strand_open(struct strand *strand, struct relay *relay, uint32_t first_channel,
                         uint32_t stride);
void strand_close(struct strand *strand);

/* Moves what it can without waiting, and says whether that was anything. */
bool strand_progress(struct strand *strand);

static inline bool strand_has_backlog(const struct strand *strand) {
  return strand->batch.written < strand->batch.count;
}
