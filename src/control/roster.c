#include "control/roster.h"

#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "control/version.h"
#include "os/descriptor.h"
#include "os/poller.h"

ncclResult_t roster_add(struct roster *roster, int fd) {
  struct guest *guest = calloc(1, sizeof *guest);
  if (!guest) {
    descriptor_close(&fd);
    return error_system("cannot allocate a connection");
  }
  guest->fd = fd;
  guest->next = roster->guests;
  roster->guests = guest;
  ncclResult_t result = poller_add(roster->poller, fd, guest);
  if (result != ncclSuccess) roster_dismiss(roster, guest);
  return result;
}

static bool read_header(struct guest *guest) {
  if (!socket_receive_ready(guest->fd, &guest->header, sizeof guest->header,
                            &guest->header_received)) {
    return false;
  }
  if (guest->header_received < sizeof guest->header) return true;
  if (guest->header.bytes > MEETING_MAX_REQUEST_BYTES) return false;
  free(guest->request);
  guest->request = malloc(guest->header.bytes + 1);
  guest->request_received = 0;
  return true;
}

enum roster_news roster_read(struct guest *guest) {
  if (guest->header_received < sizeof guest->header && !read_header(guest)) return ROSTER_GONE;
  if (guest->header_received < sizeof guest->header) return ROSTER_NOTHING;
  if (!guest->request) return ROSTER_NO_MEMORY;
  size_t bytes = guest->header.bytes;
  if (!socket_receive_ready(guest->fd, guest->request, bytes, &guest->request_received)) {
    return ROSTER_GONE;
  }
  if (guest->request_received < bytes) return ROSTER_NOTHING;
  guest->header_received = 0;
  return ROSTER_REQUEST;
}

static bool claims_a_seat(const struct guest *guest) {
  const struct meeting_introduction *introduction = &guest->greeting.introduction;
  return introduction->process.rank >= 0 && introduction->process.rank < introduction->rank_count &&
         introduction->rank_count <= MAX_RANKS;
}

static bool take_greeting(struct guest *guest) {
  struct meeting_greeting *greeting = &guest->greeting;
  if (!claims_a_seat(guest)) return false;
  if (greeting->introduction.version != version_wire()) return true;
  if (guest->header.bytes != sizeof *greeting) return false;
  memcpy(greeting, guest->request, sizeof *greeting);
  for (struct settings_term *term = greeting->terms; term < greeting->terms + SETTINGS_TERM_COUNT;
       term++) {
    text_copy_name(term->value, sizeof term->value, term->value, sizeof term->value);
    text_copy_name(term->origin, sizeof term->origin, term->origin, sizeof term->origin);
  }
  return greeting->timeout > 0;
}

bool roster_introduce(struct guest *guest) {
  struct meeting_introduction *introduction = &guest->greeting.introduction;
  if (guest->header.bytes < sizeof *introduction) return false;
  memcpy(introduction, guest->request, sizeof *introduction);
  /* A rank's trouble may be that its number is out of range. */
  bool valid = guest->header.kind == MEETING_TROUBLE
                   ? guest->header.bytes == sizeof(struct meeting_trouble)
                   : guest->header.kind == MEETING_GREETING && take_greeting(guest);
  meeting_clean_process(&introduction->process);
  return valid;
}

const struct guest *roster_rival(const struct roster *roster, const struct guest *guest) {
  int rank = guest->greeting.introduction.process.rank;
  bool contested = rank >= 0 && rank < roster->seat_count && roster->seats[rank] != guest;
  return contested ? roster->seats[rank] : NULL;
}

static ncclResult_t provide_seats(struct roster *roster, int count) {
  if (count <= roster->seat_count) return ncclSuccess;
  struct guest **seats = realloc(roster->seats, (size_t)count * sizeof(struct guest *));
  if (!seats) return error_system("cannot allocate a list of %d ranks", count);
  roster->seats = seats;
  while (roster->seat_count < count) seats[roster->seat_count++] = NULL;
  return ncclSuccess;
}

ncclResult_t roster_seat(struct roster *roster, struct guest *guest) {
  guest->seated = true;
  if (!claims_a_seat(guest)) return ncclSuccess;
  TRY(provide_seats(roster, guest->greeting.introduction.rank_count));
  if (roster_rival(roster, guest)) return ncclSuccess;
  roster->seats[guest->greeting.introduction.process.rank] = guest;
  roster->seats_taken++;
  return ncclSuccess;
}

void roster_dismiss(struct roster *roster, struct guest *guest) {
  poller_remove(roster->poller, guest->fd);
  descriptor_close(&guest->fd);
  if (guest->seated) return;
  struct guest **place = &roster->guests;
  while (*place != guest) place = &(*place)->next;
  *place = guest->next;
  free(guest->request);
  free(guest);
}

void roster_dismiss_unseated(struct roster *roster) {
  for (struct guest *guest = roster->guests, *next; guest; guest = next) {
    next = guest->next;
    if (!guest->seated) roster_dismiss(roster, guest);
  }
}

/* Returns how many they are. */
static int mark_awaited(const struct roster *roster, int64_t now, bool *awaited) {
  int count = 0;
  for (int rank = 0; rank < roster->seat_count; rank++) {
    const struct guest *guest = roster->seats[rank];
    awaited[rank] = !guest || (!guest->waiting && guest->excused_until < now);
    count += awaited[rank];
  }
  return count;
}

void roster_add_awaited(const struct roster *roster, struct text *text) {
  bool *awaited = calloc((size_t)roster->seat_count + 1, sizeof *awaited);
  if (!awaited) {
    text_add(text, "some ranks");
    return;
  }
  int count = mark_awaited(roster, clock_now(), awaited);
  if (count == 0) count = mark_awaited(roster, NEVER, awaited);
  int first = 0;
  while (first < roster->seat_count && !awaited[first]) first++;
  if (count == 1 && roster->seats[first]) {
    meeting_add_process(text, &roster->seats[first]->greeting.introduction.process);
  } else {
    text_add_ranks(text, awaited, roster->seat_count);
  }
  free(awaited);
}

void roster_free(struct roster *roster) {
  for (struct guest *guest = roster->guests; guest; guest = guest->next) guest->seated = false;
  roster_dismiss_unseated(roster);
  descriptor_close(&roster->poller);
  free(roster->seats);
}
