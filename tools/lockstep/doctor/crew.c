#include "doctor/crew.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/digest.h"
#include "command.h"
#include "control/bootstrap.h"
#include "os/machine.h"

/* Far longer than any host's checks, which have timeouts of their own. */
#define PATIENCE (3600 * SECOND)

/* Texts are padded with zeros to the longest, and go in pieces. */
static ncclResult_t gather_texts(struct bootstrap *bootstrap, size_t count, const char *mine,
                                 char **texts, size_t *stride) {
  size_t piece = bootstrap_direct_bytes(count), length = strlen(mine);
  uint32_t *lengths = command_allocate(count, sizeof *lengths), longest = 0;
  ncclResult_t result =
      bootstrap_gather(bootstrap, &(uint32_t){(uint32_t)length}, lengths, sizeof *lengths);
  for (size_t i = 0; i < count; i++) longest = lengths[i] > longest ? lengths[i] : longest;
  free(lengths);
  *stride = longest + piece + 1;
  *texts = command_allocate(count, *stride);
  char *padded = memcpy(command_allocate(1, *stride + length), mine, length),
       *pieces = command_allocate(count, piece);
  for (size_t done = 0; result == ncclSuccess && done < longest; done += piece) {
    result = bootstrap_gather(bootstrap, padded + done, pieces, piece);
    for (size_t i = 0; i < count; i++)
      memcpy(*texts + i * *stride + done, pieces + i * piece, piece);
  }
  free(pieces);
  free(padded);
  return result;
}

/* One's own value comes back as text too, so that all round its numbers alike. */
static ncclResult_t share(struct bootstrap *bootstrap, size_t count, json_t *mine, json_t **all) {
  char *text = json_dumps(mine, JSON_COMPACT | JSON_ENCODE_ANY), *texts;
  json_decref(mine);
  size_t stride;
  ncclResult_t result = gather_texts(bootstrap, count, text ? text : "null", &texts, &stride);
  *all = json_array();
  for (size_t i = 0; result == ncclSuccess && i < count; i++) {
    if (json_array_append_new(*all, json_loads(texts + i * stride, JSON_DECODE_ANY, NULL)) != 0) {
      result = error_set(ncclInternalError, "member %zu sent something that is not JSON", i);
    }
  }
  free(texts);
  free(text);
  return result;
}

json_t *crew_share(const struct crew *crew, json_t *mine) {
  json_t *all;
  if (share(crew->bootstrap, crew->count, mine, &all) == ncclSuccess) return all;
  command_fail(EXIT_FINDING, "lost touch with another host; ranks here are numbers of hosts: %s",
               error_text());
}

static json_t *make_id(const struct bootstrap *bootstrap) {
  ncclUniqueId id;
  if (bootstrap_create_id_on(bootstrap_network(bootstrap), &id) != ncclSuccess) return json_null();
  char text[2 * sizeof id + 1];
  for (size_t i = 0; i < sizeof id; i++) snprintf(text + 2 * i, 3, "%02x", (uint8_t)id.internal[i]);
  return json_string(text);
}

json_t *crew_make_id(const struct crew *crew) {
  return make_id(crew->bootstrap);
}

bool crew_read_id(const json_t *text, ncclUniqueId *id) {
  const char *digits = json_string_value(text);
  if (!digits || strlen(digits) != 2 * sizeof *id) return false;
  for (size_t i = 0; i < sizeof *id; i++) {
    id->internal[i] = (char)strtol((char[]){digits[2 * i], digits[2 * i + 1], '\0'}, NULL, 16);
  }
  return true;
}

static json_t *introduce(const struct settings *settings) {
  uint64_t terms = DIGEST_START;
  for (int i = 0; i < SETTINGS_TERM_COUNT; i++) {
    terms = digest_add(terms, settings->terms[i].value, strlen(settings->terms[i].value) + 1);
  }
  return json_pack("{so so}", "host", json_sprintf("%" PRIx64, machine_host(settings->host_id)),
                   "terms", json_sprintf("%" PRIx64, terms));
}

/* Returns whether `rank` is the lowest of its host. */
static bool count_hosts(struct crew *crew, size_t rank) {
  json_t *seen = json_object();
  bool leads = false;
  FOR_EACH_ITEM (each, crew->ranks) {
    const char *host = json_text_at(each, "host");
    if (json_object_get(seen, host)) continue;
    if (each_index == rank) crew->number = json_object_size(seen);
    leads |= each_index == rank;
    json_object_set_new(seen, host, json_true());
  }
  crew->count = json_object_size(seen);
  json_decref(seen);
  return leads;
}

static ncclResult_t meet_all(struct crew *crew, const Launch *launch, json_t *self) {
  ncclUniqueId id;
  struct bootstrap *everyone;
  TRY(bootstrap_create_id(&id));
  TRY(bootstrap_join(&everyone, &id, launch->process, launch->processes, &crew->settings, NULL));
  if (launch->process == 0) json_object_set_new(self, "id", make_id(everyone));
  return bootstrap_finish(
      everyone, share(everyone, (size_t)launch->processes, json_incref(self), &crew->ranks));
}

ncclResult_t crew_gather(struct crew *crew, const Launch *launch, const struct settings *settings,
                         int timeout) {
  /* Ranks that disagree must still meet, to be told so. */
  crew->settings = *settings;
  memset(crew->settings.terms, 0, sizeof crew->settings.terms);
  crew->settings.timeout = timeout * SECOND;
  json_t *self = introduce(settings);
  ncclResult_t result = meet_all(crew, launch, self);
  json_decref(self);
  if (result != ncclSuccess || !count_hosts(crew, (size_t)launch->process)) return result;
  ncclUniqueId id;
  if (!crew_read_id(json_object_get(json_array_get(crew->ranks, 0), "id"), &id)) {
    return error_set(ncclSystemError,
                     "rank 0 cannot listen at a second port. Is LOCKSTEP_PORTS too narrow?");
  }
  crew->settings.timeout = PATIENCE;
  return bootstrap_join(&crew->bootstrap, &id, (int)crew->number, (int)crew->count, &crew->settings,
                        NULL);
}

void crew_leave(struct crew *crew) {
  bootstrap_finish(crew->bootstrap, ncclSuccess);
  json_decref(crew->ranks);
  *crew = (struct crew){0};
}
