/* What monitors tell each other over a control connection. A note is small, so that it still passes
 * where a path drops large packets. */
#pragma once

#include "base/error.h"
#include "base/text.h"
#include "control/monitor.h"
#include "control/tally.h"

enum note_kind {
  NOTE_WAITING = 1, /* the sender has waited a while in a collective */
  NOTE_FINDING,     /* see verdict.h */
  NOTE_BACKSTORY,   /* the text is a failure in the sender's process, for which it may leave */
  NOTE_DEPARTURE,
  NOTE_WALK,  /* see walk.h */
  NOTE_CLAIM, /* see claim.h */
  NOTE_RECEIPT,
  NOTE_AUDIT,  /* see audit.h */
  NOTE_REPORT, /* see report.h; the text is the event */
};

enum link_kind { FOR_COLLECTIVES, FOR_TRANSFERS, LINK_KINDS };

enum { MOST_JOBS = 16, FINDING_NAME_BYTES = 64 };

/* Communicators, by their ids. */
struct jobs {
  uint64_t count;
  uint64_t ids[MOST_JOBS];
};

/* Of two findings, the earlier kind is likelier to have caused the other. */
enum precedence {
  PRECEDENCE_DISAGREEMENT,
  PRECEDENCE_FAULT,
  PRECEDENCE_WAIT,
  PRECEDENCE_BACKSTORY,
  PRECEDENCE_LOSS,
  PRECEDENCE_WITHDRAWAL,
};

/* The note's text is the cause. With a tally, it is only what follows that. */
struct finding {
  uint32_t result;
  uint32_t precedence;
  uint32_t round;
  uint32_t root_bytes; /* if not zero, the text starts with another communicator's cause */
  struct jobs jobs;    /* that fail too */
  struct tally tally;
  char name[FINDING_NAME_BYTES]; /* the finder's for the communicator */
};

/* Those with one other rank that an executor has begun. */
struct messages {
  uint32_t sent;
  uint32_t received;
  uint64_t bytes_sent;
  uint64_t bytes_received;
};

struct farewell {
  uint32_t departure;
  uint32_t has_counted; /* the messages are all that there were */
  struct messages messages;
};

/* How far the first channel has got with what a rank awaits from another. */
struct arrival {
  uint64_t lacked_slot; /* in a collective: 1 + the status's, or zero if it lacks none */
  uint64_t bytes;       /* in a transfer: of all messages before the awaited one */
};

/* The note's text is the story so far, a line for each wait. */
struct walk {
  uint64_t origin;
  int64_t started_at; /* on the origin's clock */
  int64_t lap_limit;
  uint64_t checkpoint; /* a wait on the way, by which a cycle without the origin shows */
  struct jobs jobs;
  uint32_t serial;
  uint32_t hops;
  uint32_t lines;
  uint32_t omitted;      /* lines */
  uint32_t last_line_at; /* in the text */
  uint8_t is_old;
  uint8_t wants_warning;
  uint8_t is_fatal;
  uint8_t is_proven;
  uint8_t is_outranked; /* another rank on the way will speak for this cycle */
  uint8_t leaves_collectives;

  /* The sender's wait. */
  uint32_t link_kind;
  struct signature call;
  struct traffic traffic;
  struct arrival arrival;
};

/* The note's text is the warning. */
struct claim {
  uint64_t origin;
  int64_t started_at;
  uint64_t root; /* the same for warnings that say the same */
  uint64_t weight;
};

/* Answers a walk or a claim. */
struct receipt {
  uint32_t link_kind; /* LINK_KINDS if nothing was counted */
  struct traffic traffic;
};

/* One direction of a link in shared memory. */
struct delivery {
  uint64_t slots_sent;
  uint64_t slots_received;
  uint64_t bytes_sent; /* these two in the slots for which the sender has no credit */
  uint64_t bytes_received;
};

enum audit_turn { AUDIT_QUESTION, AUDIT_ANSWER };

/* A probe of a link in shared memory. Its sender has just written the pattern there. */
struct audit {
  uint32_t link_kind;
  uint32_t turn;
  uint64_t pattern;
  struct traffic traffic;
  uint32_t arrived[MAX_CHANNELS]; /* slots, ever */

  /* In an answer. */
  struct delivery delivery; /* of the answerer's slots */
  uint32_t has_found_pattern;
};

struct note {
  uint32_t kind;
  uint32_t text_bytes;
  union {
    struct signature waiting_in;
    struct finding finding;
    struct farewell farewell;
    struct walk walk;
    struct claim claim;
    struct receipt receipt;
    struct audit audit;
    uint32_t report_reason;
  };
  char text[ERROR_TEXT_BYTES];
};

/* One end of a control connection. */
struct line {
  int fd;
  bool has_closed;
  bool is_mute; /* a note was cut short, so no other may follow it */
  uint32_t unanswered;
  int64_t asked_at; /* when the oldest of those was sent, or the one before it answered */
  size_t arrived;
  struct note arriving;
};

/* For adding to the note's text. */
struct text note_rest(struct note *note);

/* A peer that cannot be told has gone, which reading will show. */
void note_tell(struct line *line, struct note *note);

/* A question is dropped while this many before it lack their receipts. */
enum urgency { URGENCY_ROUTINE = 4, URGENCY_WARNING = 16, URGENCY_GRANT = 32 };

/* For a note that gets a receipt. The connection of a stopped process never fills with them, and a
 * crowded one gets those that matter. */
void note_ask(struct line *line, struct note *note, enum urgency urgency);

/* Whether a question has long been unanswered. It takes longer for a rank that has `waited` long,
 * so that a peer that is only crowded is not taken for the stopped one. */
bool note_meets_silence(const struct line *line, int64_t waited);

/* The next whole note, valid until the next call, or NULL. Never waits. */
struct note *note_receive(struct line *line);

bool jobs_have(const struct jobs *jobs, uint64_t id);

/* Says whether there was room. */
bool jobs_add(struct jobs *jobs, uint64_t id);
