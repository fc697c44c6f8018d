/* One link of src/protocol/link.h, for ever: any sequence of LL and Simple slots of any length,
 * through any number of wraps, with an abort at any moment.
 *
 * The receiver must get exactly what was sent for its step, and without an abort neither end may
 * wait for good.
 *
 * Memory is as weak as a GPU's. Stores to different words land in any order until a fence, and a
 * plain load returns any time between the acquire before it and the first use of its value. A store
 * is never made before the load that it depends on, so link_claim's fence has no part here. */

#define SLOTS 2
#define FLAGS 8 /* stands for 2^32 */
#define STEPS_BEFORE_WRAP 4
#define LL_WORDS 2

/* The words of a slot. */
#define SIGNATURE 0
#define LL_DATA 1
#ifdef FLAW_PROTOCOLS_SHARE_BYTES
#define SIMPLE_DATA LL_DATA
#define simple_flag ((flag_of_step + SLOTS) % FLAGS) /* plain data may look like any */
#else
#define SIMPLE_DATA (LL_DATA + LL_WORDS)
#define simple_flag 0
#endif
#define SLOT_WORDS (LL_WORDS + 2)
#define WORDS (SLOTS * SLOT_WORDS)
#define at(word) (step % SLOTS * SLOT_WORDS + word)

/* A word's value, which is STALE once the receiver has finished with it. */
#define STALE 0
#define data_of_step (step + 1)
#define signature_of_ll(words) (1 + words)
#define SIMPLE (LL_WORDS + 2) /* its signature */

#define flag_of_step ((step + FLAGS - STEPS_BEFORE_WRAP) % FLAGS)

#ifdef FLAW_ROOM_FOR_ONE_TOO_MANY
#define has_room ((step + FLAGS - credit) % FLAGS <= SLOTS)
#elif defined FLAW_ROOM_IGNORES_WRAP
#define has_room (step < (credit + SLOTS) % FLAGS)
#else
#define has_room ((step + FLAGS - credit) % FLAGS < SLOTS)
#endif

#ifdef FLAW_NO_SCRUB
#define scrubs false
#elif defined FLAW_SCRUB_ONCE_A_LAP
#define scrubs ((flag_of_step + 2 * SLOTS) % FLAGS < SLOTS)
#elif defined FLAW_SCRUB_MISSES_A_SLOT
#define scrubs ((flag_of_step + 2 * SLOTS) % (FLAGS / 2) < SLOTS - 1)
#else
#define scrubs ((flag_of_step + 2 * SLOTS) % (FLAGS / 2) < SLOTS)
#endif

byte flags[WORDS], values[WORDS];
byte credit;
bool is_aborted;

/* Stores on their way, in the order in which they were made. */
chan sent = [WORDS] of { byte, byte, byte };
chan scrubbed = [WORDS] of { byte, byte, byte };
chan credits = [SLOTS] of { byte };

/* The oldest store to one word lands. */
active [WORDS] proctype memory() {
end:
  do
  :: d_step { sent ?? [eval(_pid), _, _] -> sent ?? eval(_pid), flags[_pid], values[_pid] }
  :: d_step { scrubbed ?? [eval(_pid), _, _] -> scrubbed ?? eval(_pid), flags[_pid], values[_pid] }
  :: d_step { _pid == 0 && credits ? [_] -> credits ? credit }
  od
}

inline wait_until(condition) {
  if
  :: condition
  :: is_aborted -> goto left
  fi
}

inline fence(stores) {
  empty(stores)
}

inline send_ll(words) {
  sent ! at(SIGNATURE), flag_of_step, signature_of_ll(words);
  for (i : 0 .. words - 1) {
    sent ! at(LL_DATA + i), flag_of_step, data_of_step
  }
}

inline send_simple() {
  if
  :: sent ! at(SIMPLE_DATA), simple_flag, data_of_step
#ifdef FLAW_SIGNS_AFTER_ABORT
  :: is_aborted
#else
  :: is_aborted -> goto left
#endif
  fi;
#ifndef FLAW_NO_FENCE_BEFORE_SIGNATURE
  fence(sent);
#endif
  sent ! at(SIGNATURE), flag_of_step, SIMPLE
}

active proctype sender() {
  byte step, i;
  do
  :: atomic {
       wait_until(has_room);
       if
       :: send_ll(0)
       :: send_ll(1)
       :: send_ll(LL_WORDS)
       :: send_simple()
       fi;
       i = 0;
       step = (step + 1) % FLAGS
     }
  od;
left:
}

inline take(word) {
  assert(values[at(word)] == data_of_step);
  values[at(word)] = STALE
}

inline receive_ll(words) {
  for (i : 0 .. words - 1) {
    atomic {
#ifndef FLAW_LL_TRUSTS_THE_SIGNATURE
      wait_until(flags[at(LL_DATA + i)] == flag_of_step);
#endif
      take(LL_DATA + i)
    }
  }
}

inline retire() {
  if
  :: scrubs ->
     atomic {
       for (i : 0 .. LL_WORDS - 1) {
         scrubbed ! at(LL_DATA + i), flag_of_step, STALE
       }
     };
#ifndef FLAW_NO_FENCE_AFTER_SCRUB
     fence(scrubbed)
#endif
  :: else
  fi
}

/* There is no fence before the credit: it is enough that the loads have returned. */
inline give_credit() {
  credits ! (step + 1) % FLAGS
}

active proctype receiver() {
  byte step, i, signature;
  do
  ::
#ifdef FLAW_NO_ACQUIRE
     i = values[at(SIMPLE_DATA)];
#endif
     atomic {
       wait_until(flags[at(SIGNATURE)] == flag_of_step);
       signature = values[at(SIGNATURE)];
       assert(signature != STALE);
       values[at(SIGNATURE)] = STALE
     };
#ifdef FLAW_CREDIT_BEFORE_LOADS_RETURN
     if
     :: signature == SIMPLE && !scrubs -> give_credit()
     :: else
     fi;
#endif
     if
     :: signature == SIMPLE ->
#ifdef FLAW_NO_ACQUIRE
        assert(i == data_of_step);
#endif
        atomic { take(SIMPLE_DATA) }
     :: else -> receive_ll(signature - signature_of_ll(0))
     fi;
     retire();
     atomic {
       give_credit();
       i = 0;
       signature = 0;
       step = (step + 1) % FLAGS
     }
  od;
left:
}

/* It may never come, so it hides no deadlock. */
active proctype abort() {
  if
  :: is_aborted = true
  :: skip
  fi
}
