#include "control/clerk.h"

#include <poll.h>
#include <stdlib.h>
#include <string.h>

#include "base/jot.h"
#include "control/desk.h"
#include "control/snapshot.h"
#include "control/watch.h"
#include "os/descriptor.h"
#include "os/thread.h"

/* For a request to come, and for an answer to be taken. */
#define PROMPTLY (10 * SECOND)
#define LONGEST_PATIENCE (600 * SECOND)

static atomic_int clerks;

static void forget_in_child(void) {
  clerks = 0;
}

__attribute__((constructor)) static void watch_forks(void) {
  pthread_atfork(NULL, NULL, forget_in_child);
}

static struct patience promptly(void) {
  return (struct patience){-1, clock_now() + PROMPTLY};
}

/* Copies, since the communicator may end while the clerk waits. */
static bool find_way(struct desk_hop hop, struct porter_pass *pass, struct profile *profile) {
  bool is_found = false;
  pthread_mutex_lock(watch_lock());
  EACH_MONITOR(each) {
    if (each->setup.job_id != hop.job_id || hop.rank >= each->setup.ranks) continue;
    *pass = porter_pass_for(each->setup.porter, (uint32_t)hop.rank, ERRAND_STATUS);
    *profile = each->setup.profiles[hop.rank];
    is_found = true;
  }
  pthread_mutex_unlock(watch_lock());
  return is_found;
}

static ncclResult_t read_to_end(int fd, struct patience patience, struct text *answer) {
  do {
    TRY(socket_check_patience(patience));
    TRY(socket_wait(fd, POLLIN, patience));
  } while (socket_receive_ready(fd, answer->buffer, answer->capacity, &answer->length) &&
           answer->length < answer->capacity);
  return answer->length > 0 ? ncclSuccess : error_set(ncclRemoteError, "it hung up");
}

static ncclResult_t fetch(const struct porter_pass *pass, struct desk_request request,
                          struct patience patience, int *fd, struct text *answer) {
  memmove(request.hops, request.hops + 1, --request.hop_count * sizeof *request.hops);
  /* Each hop gives up before the one that waits for it, which can then tell where it ended. */
  request.patience_ms -= request.patience_ms / 8;
  TRY(porter_call_with(pass, patience, fd));
  TRY(socket_send(*fd, &request, sizeof request, -1, patience));
  return read_to_end(*fd, patience, answer);
}

static void pass_on(const struct desk_request *request, struct text *answer) {
  struct porter_pass pass;
  struct profile profile;
  if (!find_way(request->hops[0], &pass, &profile)) return;
  int64_t deadline =
      clock_now() + clock_earlier(request->patience_ms * MILLISECOND, LONGEST_PATIENCE);
  int fd = -1;
  ncclResult_t result = fetch(&pass, *request, (struct patience){-1, deadline}, &fd, answer);
  descriptor_close(&fd);
  if (result == ncclSuccess) return;
  *answer = text_begin(answer->buffer, answer->capacity);
  jot_open(answer, NULL, '{');
  jot_string(answer, "unreachable", clock_now() >= deadline ? "" : error_text());
  if (request->hop_count == 1) snapshot_add_process(answer, &profile);
  jot_close(answer, '}');
}

static void answer_request(int fd, const struct desk_request *request) {
  char *buffer = malloc(SNAPSHOT_BYTES);
  if (!buffer) return;
  struct text answer = text_begin(buffer, SNAPSHOT_BYTES);
  if (request->hop_count > 0) {
    pass_on(request, &answer);
  } else {
    pthread_mutex_lock(watch_lock());
    snapshot_take(&answer, NULL, NULL);
    pthread_mutex_unlock(watch_lock());
  }
  socket_send(fd, buffer, answer.length, -1, promptly());
  free(buffer);
}

static void *attend(void *context) {
  int fd = (int)(intptr_t)context;
  struct desk_request request;
  if (socket_receive(fd, &request, sizeof request, NULL, promptly()) == ncclSuccess &&
      request.magic == DESK_MAGIC && request.hop_count <= DESK_MOST_HOPS)
    answer_request(fd, &request);
  descriptor_close(&fd);
  clerks--;
  return NULL;
}

void clerk_take(int *fd) {
  pthread_t thread;
  if (++clerks > CLERK_MOST_AT_ONCE ||
      thread_start(&thread, "lockstep clerk", attend, (void *)(intptr_t)*fd) != ncclSuccess) {
    clerks--;
    return;
  }
  pthread_detach(thread);
  *fd = -1;
}

static void take_call(void *, struct handshake *handshake) {
  clerk_take(&handshake->control);
}

void clerk_serve(struct porter *porter) {
  porter_serve(porter, ERRAND_STATUS, take_call, NULL);
}
