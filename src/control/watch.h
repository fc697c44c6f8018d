/* A monitor's state, for the files that make it up. All monitors of a process share one lock, since
 * waits and causes cross from one communicator to another, and all of those files run under it. */
#pragma once

#include <stdatomic.h>

#include "control/history.h"
#include "control/note.h"

/* The latest change of a word in struct wait_ages. */
struct sighting {
  uint32_t word;
  int64_t age;
  int64_t after;        /* the executor wrote it no earlier than this */
  int64_t polled_since; /* it has kept changing since then */
};

/* A time in which the monitor did not run, most likely because its process was stopped. */
struct absence {
  int64_t from;
  int64_t until;
};

enum { KEPT_ABSENCES = 8 };

/* The latest probe of a link in shared memory. */
struct audit_watch {
  uint64_t pattern;       /* zero unless a question is out */
  struct traffic traffic; /* when it was asked */
  bool is_answered;       /* and the rest is from that answer */
  struct delivery out;
  struct delivery in;
  bool carries_patterns;
};

/* The links of one kind with one neighbour. */
struct link_watch {
  struct connection *connection; /* may be NULL */
  uint32_t *gone;                /* these two are in the status */
  const struct wait_ages *ages;
  struct sighting sightings[WAIT_RANKS];
  const struct lacked_slot *lack; /* NULL for transfers */
  struct sighting lack_sighting;
  int64_t gone_at;
  uint32_t overdue_call; /* a call or message that the neighbour awaits, though we have sent it */
  int64_t overdue_since;

  /* For links in host memory, while they are awaited. */
  struct traffic traffic;
  bool only_flushes; /* the call waits for nothing here but for what it sent to leave */
  int64_t awaited_at;
  int64_t still_since;
  struct traffic far_traffic;
  int64_t stalled_since; /* zero, or since when the two ends' counts have stood apart */
  int64_t probed_at;
  struct audit_watch audit;
};

/* The other end of a control connection, and the links that depend on it. */
struct neighbour {
  struct neighbour *next;
  uint32_t rank;
  struct line line;
  struct link_watch links[LINK_KINDS];
  const struct pair_status *pair; /* NULL without links for transfers */

  struct signature waiting_in; /* all zero until it says */
  struct signature differing;  /* ours, when it last did not match that */
  uint32_t round;              /* of its latest finding */
  struct farewell farewell;
  bool has_settled; /* its messages have been compared with ours */
  char *backstory;  /* may be NULL */
  int64_t backstory_at;
};

struct retest_outcome {
  bool is_known;
  bool went_out;
  bool came_in;
};

/* The probe of a link in GPU memory. */
struct retest {
  uint64_t pattern; /* zero unless a finding is held back */
  struct note finding;
  bool needs_failure;
  struct link_watch *link;
  uint32_t rank;
  struct retest_outcome outcome;

  /* These two need no lock, and count for peers' probes too. */
  atomic_uint threads;
  pthread_mutex_t touching;
};

struct monitor {
  struct monitor *next; /* among those of the process that have not stopped */
  struct monitor_setup setup;
  pthread_t thread;
  bool has_thread;
  int64_t started_at;
  int bell;
  int poller; /* tags each open control with its neighbour */
  atomic_bool stops;
  enum departure departure; /* of this rank, once it has stopped */
  struct neighbour *neighbours;
  struct neighbour *peers[MAX_PEERS];

  /* See monitor_note_refusal. */
  char *refusal; /* may be NULL */
  uint64_t calls_at_refusal;

  /* See waits.h. */
  int64_t observed_at;
  int64_t active_at; /* the latest sign of a call */
  uint32_t message_count;
  uint32_t absence_count;
  struct absence absences[KEPT_ABSENCES];
  struct sighting flushing;
  struct entry running; /* the latest call to have started, which is the one that waits */
  enum link_kind running_kind;

  /* See faults.h. */
  int64_t mismatch_seen_at;
  int64_t checked_paths_at;
  uint32_t announced_call;

  /* See walk.h. */
  int64_t walked_at;
  int64_t lap;
  uint32_t walks;

  /* See retest.h. */
  struct retest retest;

  /* See verdict.h. */
  struct note finding; /* of no kind until there is one */
  int64_t round_began_at;
  char cause[ERROR_TEXT_BYTES]; /* empty until the ranks have agreed */
  _Atomic ncclResult_t result;
  int64_t trap_at;
};

extern struct monitor *watch_monitors;

/* For the threads that come from outside a monitor. */
pthread_mutex_t *watch_lock(void);

#define EACH_MONITOR(each) \
  for (struct monitor * (each) = watch_monitors; (each); (each) = (each)->next)
#define EACH_NEIGHBOUR(each, monitor) \
  for (struct neighbour * (each) = (monitor)->neighbours; (each); (each) = (each)->next)
