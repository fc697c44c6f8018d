#include "control/note.h"

#include <poll.h>
#include <string.h>

#include "base/clock.h"

#define TELLING (100 * MILLISECOND)
#define SHORTEST_SILENCE (3 * SECOND)
#define LONGEST_SILENCE (10 * SECOND)

enum { HEAD_BYTES = offsetof(struct note, text) };

struct text note_rest(struct note *note) {
  return (struct text){note->text, sizeof note->text, strlen(note->text)};
}

void note_tell(struct line *line, struct note *note) {
  if (line->is_mute || line->has_closed) return;
  note->text_bytes = (uint32_t)strlen(note->text);
  line->is_mute = socket_send(line->fd, note, HEAD_BYTES + note->text_bytes, -1,
                              (struct patience){-1, clock_now() + TELLING}) != ncclSuccess;
}

void note_ask(struct line *line, struct note *note, enum urgency urgency) {
  if (line->unanswered >= urgency) return;
  if (line->unanswered++ == 0) line->asked_at = clock_now();
  note_tell(line, note);
}

/* On a crowded processor the answer may only be waiting for this line's own monitor. */
bool note_meets_silence(const struct line *line, int64_t waited) {
  int64_t silence = clock_now() - line->asked_at;
  return line->unanswered > 0 && silence > SHORTEST_SILENCE &&
         silence > clock_earlier(waited / 3, LONGEST_SILENCE) &&
         poll(&(struct pollfd){.fd = line->fd, .events = POLLIN}, 1, 0) == 0;
}

static bool read_up_to(struct line *line, size_t bytes) {
  line->has_closed |= !socket_receive_ready(line->fd, &line->arriving, bytes, &line->arrived);
  return line->arrived >= bytes;
}

struct note *note_receive(struct line *line) {
  struct note *note = &line->arriving;
  if (line->has_closed || !read_up_to(line, HEAD_BYTES)) return NULL;
  line->has_closed = note->text_bytes >= sizeof note->text;
  if (line->has_closed || !read_up_to(line, HEAD_BYTES + note->text_bytes)) return NULL;
  line->arrived = 0;
  text_copy_lines(note->text, sizeof note->text, note->text, note->text_bytes);
  if (note->kind == NOTE_RECEIPT && line->unanswered > 0) {
    line->unanswered--;
    line->asked_at = clock_now();
  }
  return note;
}

bool jobs_have(const struct jobs *jobs, uint64_t id) {
  for (uint64_t i = 0; i < smaller(jobs->count, MOST_JOBS); i++) {
    if (jobs->ids[i] == id) return true;
  }
  return false;
}

bool jobs_add(struct jobs *jobs, uint64_t id) {
  if (jobs_have(jobs, id)) return true;
  if (jobs->count >= MOST_JOBS) return false;
  jobs->ids[jobs->count++] = id;
  return true;
}
