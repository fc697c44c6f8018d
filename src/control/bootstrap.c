#include "control/bootstrap.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/digest.h"
#include "control/grapevine.h"
#include "control/lobby.h"
#include "control/visit.h"
#include "os/descriptor.h"
#include "os/poller.h"
#include "protocol/shared.h"

/* The most that the meeting point sends to every rank, so that its work is linear in their number.
 */
enum { MOST_DIRECT_BYTES = 16 << 10 };

struct bootstrap {
  struct visit visit;
  struct meeting_welcome welcome;
  int alarm;
  struct gate *gate;
  struct grapevine vine;
  struct newcomer newcomer;
};

ncclResult_t bootstrap_create_id_on(const struct network *network, ncclUniqueId *id) {
  struct unique_id minted;
  TRY(unique_id_mint(&minted, &network->contact));
  TRY(venue_open(&minted, network->ports));
  unique_id_pack(&minted, id);
  return ncclSuccess;
}

ncclResult_t bootstrap_create_id(ncclUniqueId *id) {
  struct settings settings;
  settings_peek(&settings);
  if (settings.comm_id[0]) {
    struct unique_id fixed;
    TRY(unique_id_derive(&fixed, &settings));
    unique_id_pack(&fixed, id);
    return ncclSuccess;
  }
  struct network network;
  TRY(interface_survey(&network, &settings, NULL));
  return bootstrap_create_id_on(&network, id);
}

ncclResult_t bootstrap_create_private_id(ncclUniqueId *id) {
  union address address;
  TRY(address_local(&address));
  return bootstrap_create_id_on(&(struct network){.contact = contact_of(&address)}, id);
}

void bootstrap_dismiss(const ncclUniqueId *id, int rank_count, ncclResult_t result,
                       const char *reason) {
  struct unique_id unpacked;
  if (unique_id_unpack(&unpacked, id) != ncclSuccess || unpacked.fixed) return;
  struct visit visit;
  struct cause cause;
  visit_prepare(&visit, &unpacked, 0, rank_count, NEVER, (struct lookout){.cancel = -1});
  error_save(&cause, error_set(result, "%s", reason));
  visit_hurry(&visit);
  visit_bring_trouble(&visit, &cause);
  visit_end(&visit);
}

static ncclResult_t survey(struct visit *visit, const struct settings *settings) {
  TRY(visit_survey(visit, settings));
  char list[CONTACT_MAX_ADDRESSES * ADDRESS_TEXT_BYTES];
  struct text text = text_begin(list, sizeof list);
  for (int i = 0; i < visit->network.count; i++) {
    text_add(&text, " %s:", visit->network.interfaces[i].name);
    address_add_host(&text, &visit->network.interfaces[i].address);
  }
  log_info(LOG_INIT | LOG_BOOTSTRAP, "Bootstrap: Using%s", list);
  return ncclSuccess;
}

/* Words the thread's failure as every rank will show it, this one included. */
static void sign_failure(const struct visit *visit, ncclResult_t result, struct cause *cause) {
  *cause = (struct cause){.result = result};
  struct text text = text_begin(cause->text, sizeof cause->text);
  if (visit->introduction.rank_count != 1) {
    meeting_add_process(&text, &visit->introduction.process);
    text_add(&text, " failed during init: ");
  }
  text_add(&text, "%s", error_text());
}

static ncclResult_t tell_trouble(struct visit *visit, ncclResult_t result) {
  struct cause cause;
  sign_failure(visit, result, &cause);
  visit_bring_trouble(visit, &cause);
  return error_restore(&cause);
}

ncclResult_t bootstrap_withdraw(const ncclUniqueId *id, int rank, int rank_count,
                                ncclResult_t result) {
  struct cause refusal;
  struct unique_id unpacked;
  error_save(&refusal, result);
  if (rank_count != 1 && unique_id_unpack(&unpacked, id) == ncclSuccess) {
    struct visit visit;
    visit_prepare(&visit, &unpacked, rank, rank_count, NEVER, (struct lookout){.cancel = -1});
    tell_trouble(&visit, result);
    if (result != ncclInvalidArgument) error_save(&refusal, result);
    visit_end(&visit);
  }
  return error_restore(&refusal);
}

static ncclResult_t check_rank(int rank, int rank_count) {
  if (rank >= 0 && rank < rank_count && rank_count <= MAX_RANKS) return ncclSuccess;
  return error_set(ncclInvalidArgument, "rank %d of %d is out of range; nranks may be 1 to %d",
                   rank, rank_count, MAX_RANKS);
}

static ncclResult_t report(struct visit *visit, ncclResult_t result) {
  struct cause cause;
  /* Whatever else an aborted rank has found follows from that. */
  ncclResult_t aborted = visit_check_cancel(visit);
  sign_failure(visit, aborted != ncclSuccess ? aborted : result, &cause);
  return visit_report(visit, &cause);
}

static ncclResult_t open_alarm(struct bootstrap *bootstrap) {
  int cancel = bootstrap->visit.lookout.cancel;
  TRY(poller_open(&bootstrap->alarm));
  TRY(poller_add(bootstrap->alarm, bootstrap->visit.fd, bootstrap));
  return cancel < 0 ? ncclSuccess : poller_add(bootstrap->alarm, cancel, bootstrap);
}

static ncclResult_t await_welcome(struct bootstrap *bootstrap, const struct settings *settings) {
  struct visit *visit = &bootstrap->visit;
  bootstrap->newcomer = (struct newcomer){
      .meeting = digest_add(DIGEST_START, &visit->id.contact, sizeof visit->id.contact),
      .rank = (uint32_t)visit->introduction.process.rank,
      .ranks = (uint32_t)visit->introduction.rank_count,
      .settings = settings};
  lobby_enter(&bootstrap->newcomer);
  TRY(visit_await(visit, MEETING_WELCOME, &bootstrap->welcome, sizeof bootstrap->welcome));
  lobby_note_all_have_come(&bootstrap->newcomer);
  return ncclSuccess;
}

static ncclResult_t meet(struct bootstrap *bootstrap, const struct settings *settings,
                         const struct cause *trouble) {
  struct visit *visit = &bootstrap->visit;
  const struct meeting_introduction *self = &visit->introduction;
  ncclResult_t result =
      trouble ? error_restore(trouble) : check_rank(self->process.rank, self->rank_count);
  if (result == ncclSuccess) result = survey(visit, settings);
  if (result == ncclSuccess) result = visit_check_cancel(visit);
  if (result != ncclSuccess) return tell_trouble(visit, result);
  result = visit_greet(visit, settings);
  /* A shortage may pass. A meeting point in this process has heard of it, or does not exist. */
  bool is_holder = visit->venue || (visit->id.fixed && self->process.rank == 0);
  if (result == ncclSystemError && !is_holder) return tell_trouble(visit, result);
  if (result != ncclSuccess)
    return visit_check_cancel(visit) == ncclSuccess ? result : tell_trouble(visit, ncclRemoteError);
  result = open_alarm(bootstrap);
  if (result == ncclSuccess) result = await_welcome(bootstrap, settings);
  visit->lookout.check = NULL;
  return result == ncclSuccess ? result : report(visit, result);
}

static ncclResult_t leave(struct bootstrap *bootstrap, ncclResult_t result) {
  lobby_leave(&bootstrap->newcomer);
  descriptor_close(&bootstrap->alarm);
  gate_close(bootstrap->gate);
  gate_close(bootstrap->vine.gate);
  visit_end(&bootstrap->visit);
  free(bootstrap);
  return result;
}

ncclResult_t bootstrap_join(struct bootstrap **bootstrap, const ncclUniqueId *id, int rank,
                            int rank_count, const struct settings *settings,
                            const struct cause *trouble) {
  return bootstrap_attend(bootstrap, id, rank, rank_count, settings, trouble,
                          (struct lookout){.cancel = -1});
}

ncclResult_t bootstrap_attend(struct bootstrap **bootstrap, const ncclUniqueId *id, int rank,
                              int rank_count, const struct settings *settings,
                              const struct cause *trouble, struct lookout lookout) {
  *bootstrap = NULL;
  struct unique_id unpacked;
  ncclResult_t result = unique_id_unpack(&unpacked, id);
  if (result != ncclSuccess) return trouble ? error_restore(trouble) : result;

  struct bootstrap *joining = calloc(1, sizeof *joining);
  if (!joining) {
    result = trouble ? error_restore(trouble) : error_system("cannot allocate the state of init");
    return bootstrap_withdraw(id, rank, rank_count, result);
  }
  joining->alarm = -1;
  visit_prepare(&joining->visit, &unpacked, rank, rank_count, settings->timeout, lookout);
  result = meet(joining, settings, trouble);
  if (result != ncclSuccess) return leave(joining, result);
  *bootstrap = joining;
  return ncclSuccess;
}

const struct token *bootstrap_token(const struct bootstrap *bootstrap) {
  return &bootstrap->welcome.token;
}

uint64_t bootstrap_job_id(const struct bootstrap *bootstrap) {
  return bootstrap->welcome.job_id;
}

const struct network *bootstrap_network(const struct bootstrap *bootstrap) {
  return &bootstrap->visit.network;
}

int bootstrap_alarm(const struct bootstrap *bootstrap) {
  return bootstrap->alarm;
}

static ncclResult_t exchange(struct visit *visit, enum meeting_kind kind, const void *mine,
                             void *all, size_t bytes) {
  meeting_send(visit->fd, kind, mine, bytes);
  return visit_await(visit, kind, all, bytes * (size_t)visit->introduction.rank_count);
}

size_t bootstrap_direct_bytes(size_t rank_count) {
  return smaller(larger(MOST_DIRECT_BYTES / rank_count, 1), MEETING_MAX_GATHER_BYTES);
}

ncclResult_t bootstrap_gather(struct bootstrap *bootstrap, const void *mine, void *all,
                              size_t bytes) {
  if (bytes > MEETING_MAX_GATHER_BYTES) {
    return error_set(ncclInternalError, "a gather of %zu bytes a rank is too large for init",
                     bytes);
  }
  struct visit *visit = &bootstrap->visit;
  if (bytes * (size_t)visit->introduction.rank_count <= MOST_DIRECT_BYTES)
    return exchange(visit, MEETING_GATHER, mine, all, bytes);
  bootstrap->vine = (struct grapevine){visit, bootstrap_token(bootstrap), bootstrap->alarm, NULL};
  return grapevine_gather(&bootstrap->vine, mine, all, bytes);
}

ncclResult_t bootstrap_note_wait(struct bootstrap *bootstrap) {
  return visit_note_wait(&bootstrap->visit);
}

void bootstrap_keep_gate(struct bootstrap *bootstrap, struct gate *gate) {
  bootstrap->gate = gate;
}

ncclResult_t bootstrap_finish(struct bootstrap *bootstrap, ncclResult_t result) {
  if (!bootstrap) return result;
  struct visit *visit = &bootstrap->visit;
  if (result == ncclSuccess) result = exchange(visit, MEETING_FINISH, NULL, NULL, 0);
  return leave(bootstrap, result == ncclSuccess ? result : report(visit, result));
}
