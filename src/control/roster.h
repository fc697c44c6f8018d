/* The meeting point's connections, and which ranks they have come as. */
#pragma once

#include "control/meeting_wire.h"

struct guest {
  struct guest *next;
  int fd; /* -1 once it has gone */
  bool seated;
  bool waiting;                     /* for the answer to its latest request */
  int64_t excused_until;            /* it has lately said that it waits for a peer */
  size_t owed;                      /* bytes of an answer, before which nothing else may be sent */
  struct meeting_greeting greeting; /* only the introduction, if its version is another */

  /* The request that is being read, or that waits for its answer. */
  struct meeting_header header;
  void *request;
  size_t header_received;
  size_t request_received;
};

struct roster {
  int poller; /* tags a connection with its guest */
  struct guest *guests;
  struct guest **seats; /* for each rank, the first guest to claim it */
  int seat_count;       /* the largest number of ranks that a guest has named */
  int seats_taken;
  unsigned refusals; /* of callers with a wrong token */
};

enum roster_news { ROSTER_NOTHING, ROSTER_REQUEST, ROSTER_GONE, ROSTER_NO_MEMORY };

/* Takes charge of `fd`, even if it fails. */
ncclResult_t roster_add(struct roster *roster, int fd);

/* Reads what has arrived, without waiting. A request lasts until the guest's next one begins. */
enum roster_news roster_read(struct guest *guest);

/* Takes a guest's introduction from its first request. Returns false if that is junk. */
bool roster_introduce(struct guest *guest);

/* The guest that already has the rank which `guest` claims, or NULL. */
const struct guest *roster_rival(const struct roster *roster, const struct guest *guest);

ncclResult_t roster_seat(struct roster *roster, struct guest *guest);

/* Closes the connection. A seated guest stays on the roster, and any other is freed. */
void roster_dismiss(struct roster *roster, struct guest *guest);
void roster_dismiss_unseated(struct roster *roster);

/* Adds the ranks that hold up the others: those that have not come, or have not caught up. Ranks
 * that are excused count only if there is nobody else. */
void roster_add_awaited(const struct roster *roster, struct text *text);

void roster_free(struct roster *roster);
