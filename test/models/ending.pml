/* How two ranks end: src/comm/ending.c, the farewells of src/control/monitor.c and faults.c, and
 * status_note_wait. One rank sends up to two messages and the other receives up to two, over shared
 * memory or TCP. Then each destroys its communicator, exits, aborts, is killed, or stays for good.
 *
 * - A Recv fails only if its message was never sent, or the sender left in disorder.
 * - The failure says truly how the sender left.
 * - Nobody waits for a rank that has left, and Destroy waits for no other rank's program.
 * - If both end in order, a Send that was never received is reported, and no other is.
 *
 * Timers are taken to be long enough. Over TCP, notes and data take any time. */

#define SENDER 0
#define RECEIVER 1
#define MESSAGES 2
#define peer (1 - me)

mtype = { DIED, EXITED, DESTROYED, ABORTED };
#define is_orderly(departure) (departure == EXITED || departure == DESTROYED)

bool uses_tcp;

/* The stations of a message. A reset drops those that are not acknowledged. */
byte in_outbox, unacknowledged, in_socket, in_inbox;
bool data_is_closed[2];
bool has_ended[2]; /* a rank's proxy has read to the end of the connection */

chan notes[2] = [1] of { mtype, byte }; /* to each rank: a departure and a count */
chan travelling[2] = [1] of { mtype, byte };
bool line_is_shut[2];
#define line_has_ended (line_is_shut[peer] && !len(travelling[me]))

typedef Monitor {
  bool stops;
  bool has_closed;
  mtype farewell;
  byte their_count;
  bool is_gone
};
Monitor monitors[2];
#define my monitors[me]

byte count[2]; /* of the Sends or Recvs that the program has made */
bool is_lost, has_failed, has_reported;

/* What only the judge knows. */
mtype truth[2];
bool is_done[2];

inline listen() {
  if
  :: notes[me] ? [_, _] -> notes[me] ? my.farewell, my.their_count
  :: else
  fi;
  my.has_closed = line_has_ended;
  my.farewell = (my.has_closed && !my.farewell -> DIED : my.farewell)
}

/* What the peer sent can still be received until this rank ends too. */
#ifdef FLAW_REPORTS_WHAT_MAY_YET_BE_RECEIVED
#define finds_surplus(ends) (me == SENDER -> count[me] > my.their_count : my.their_count > count[me])
#else
#define finds_surplus(ends) \
  (me == SENDER -> count[me] > my.their_count : ends && my.their_count > count[me])
#endif
#define has_to_report(ends) (is_orderly(my.farewell) && (my.has_closed || ends) && finds_surplus(ends))

#ifdef FLAW_GONE_WITH_THE_CONTROL_LINE
#define link_has_ended my.has_closed
#elif defined FLAW_GONE_ONLY_WITH_A_FAREWELL
#define link_has_ended ((uses_tcp -> has_ended[me] : my.has_closed) && my.farewell != DIED)
#else
#define link_has_ended (uses_tcp -> has_ended[me] : my.has_closed)
#endif

#ifdef FLAW_BLAMES_BEFORE_THE_REASON
#define knows_reason true
#else
#define knows_reason my.farewell
#endif

proctype monitor(bit me) {
end:
  do
  :: d_step { !my.stops && (len(notes[me]) || my.has_closed != line_has_ended) -> listen() }
  :: d_step { !my.stops && !my.is_gone && link_has_ended -> listen(); my.is_gone = true }
  :: d_step { !my.stops && !has_reported && has_to_report(false) -> has_reported = true }
  :: d_step {
       !my.stops && me == RECEIVER && is_lost && !has_failed && knows_reason ->
       assert(!is_orderly(truth[SENDER]) || count[RECEIVER] > count[SENDER]);
       assert(my.farewell == truth[SENDER]);
       has_failed = true
     }
  od
}

#define is_drained(me) (me == SENDER || unacknowledged + in_socket == 0)

proctype proxy(bit me) {
end:
  do
  :: d_step { !data_is_closed[me] && me == SENDER && in_outbox -> in_outbox--; unacknowledged++ }
  :: d_step { !data_is_closed[me] && me == RECEIVER && in_socket -> in_socket--; in_inbox++ }
  :: d_step {
       !data_is_closed[me] && !has_ended[me] && data_is_closed[peer] && is_drained(me) ->
       has_ended[me] = true
     }
  od
}

inline carry(to) {
  travelling[to] ? departure, number;
  notes[to] ! departure, number;
  departure = 0;
  number = 0
}

proctype network() {
  mtype departure;
  byte number;
end:
  do
  :: d_step { unacknowledged && !data_is_closed[RECEIVER] -> unacknowledged--; in_socket++ }
  :: d_step { unacknowledged && data_is_closed[SENDER] -> unacknowledged = 0 }
  :: d_step { len(travelling[SENDER]) -> carry(SENDER) }
  :: d_step { len(travelling[RECEIVER]) -> carry(RECEIVER) }
  od
}

inline send() {
  if
  :: uses_tcp -> in_outbox++
  :: else -> in_inbox++
  fi
}

/* A peer may deliver just before it goes, so only a poll after it was seen gone proves a loss. */
inline receive() {
  do
  :: d_step { in_inbox -> in_inbox-- }; break
  :: !in_inbox ->
#ifdef FLAW_NO_POLL_AFTER_GONE
     saw_gone = my.is_gone;
#endif
     if
     :: saw_gone -> is_lost = true; has_failed; goto failed
     :: else
     fi;
end_waiting:
     in_inbox || my.is_gone;
     saw_gone = my.is_gone
  od;
  saw_gone = false
}

inline drain() {
#ifdef FLAW_NO_DRAIN
  skip
#elif defined FLAW_DRAIN_WITHOUT_ACKNOWLEDGEMENT
  me == RECEIVER || has_ended[me] || in_outbox == 0
#elif defined FLAW_DRAIN_OUTLASTS_THE_PEER
  me == RECEIVER || in_outbox + unacknowledged == 0
#else
  me == RECEIVER || has_ended[me] || in_outbox + unacknowledged == 0
#endif
}

inline hear_farewells() {
  d_step {
    listen();
    has_reported = has_reported || (is_orderly(truth[me]) && has_to_report(true))
  }
}

inline say_farewell() {
  if
  :: uses_tcp -> travelling[peer] ! truth[me], count[me]
  :: else -> notes[peer] ! truth[me], count[me]
  fi
}

/* Of two who leave at once, one hears the other. */
inline swap_farewells() {
#ifdef FLAW_HEARS_BEFORE_SPEAKING
  hear_farewells();
  say_farewell()
#else
  say_farewell();
#ifndef FLAW_HEARS_BEFORE_THE_FAREWELL_ARRIVES
  !is_orderly(truth[me]) || !len(travelling[peer]) || len(notes[me]) || my.farewell;
#endif
  hear_farewells()
#endif
}

/* A process that ends closes its connections one by one. */
inline close_all() {
  if
  :: line_is_shut[me] = true; data_is_closed[me] = true
  :: data_is_closed[me] = true; line_is_shut[me] = true
  fi
}

proctype rank(bit me) {
  bool saw_gone;
  do
  :: atomic { count[me] < MESSAGES && me == SENDER -> count[me]++; send() }
  :: atomic { count[me] < MESSAGES && me == RECEIVER -> count[me]++ }; receive()
  :: break
  od;
  if
  :: truth[me] = DESTROYED;
     drain();
     my.stops = true;
     swap_farewells();
#ifdef FLAW_DESTROY_AWAITS_THE_PEER
     len(notes[me]) || my.farewell || line_is_shut[peer];
#endif
     close_all()
  :: truth[me] = EXITED;
     drain();
#ifndef FLAW_EXIT_WITHOUT_FAREWELL
     swap_farewells();
#endif
     my.stops = true;
     close_all()
  :: skip;
failed:
     truth[me] = ABORTED;
     my.stops = true;
     swap_farewells();
     close_all()
  :: truth[me] = DIED; my.stops = true; close_all()
  :: skip
  fi;
  is_done[me] = true
}

#define awaits_a_late_sender (count[RECEIVER] > count[SENDER] && !truth[SENDER])
#define has_surplus (count[SENDER] > count[RECEIVER])

init {
  atomic {
    if
    :: uses_tcp = true; run proxy(SENDER); run proxy(RECEIVER); run network()
    :: skip
    fi;
    run monitor(SENDER);
    run monitor(RECEIVER);
    run rank(SENDER);
    run rank(RECEIVER)
  };
  timeout;
  d_step {
    assert(is_done[SENDER] && (is_done[RECEIVER] || awaits_a_late_sender));
    assert(!has_reported || has_surplus);
    assert(has_reported || !has_surplus || !is_orderly(truth[SENDER]) || !is_orderly(truth[RECEIVER]))
  }
}
