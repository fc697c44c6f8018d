/* Sets a verbs link up: swap offers, open the rails, swap keys, connect, and greet. */
#include "os/descriptor.h"
#include "transport/verbs_gpudirect.h"
#include "transport/verbs_link.h"

#define GREETING_NAP (50 * MICROSECOND)
/* A NIC or the kernel may give up before the handshake does. */
#define SHORTEST_SILENCE (2 * SECOND)

/* Offers and keys are too large for the handshake's own messages. */
static ncclResult_t swap(const struct verbs_link *link, struct handshake *handshake,
                         const void *mine, void *theirs, size_t bytes) {
  TRY(socket_send(link->line, mine, bytes, -1, handshake_patience(handshake)));
  TRY(handshake_agree(handshake, ncclSuccess));
  return socket_receive(link->line, theirs, bytes, NULL, handshake_patience(handshake));
}

static ncclResult_t agree_on_rails(struct connection *connection, struct handshake *handshake,
                                   struct rail *rails) {
  struct verbs_link *link = connection->state;
  struct rail_offer near;
  struct rail_offer far;
  TRY(verbs_offer(&near, connection->nics));
  TRY(handshake_open_line(handshake, false, &link->line));
  TRY(swap(link, handshake, &near, &far, sizeof near));
  TRY(rails_check_offer(&far));
  link->queue_pairs = (uint32_t)larger(near.queue_pairs, far.queue_pairs);
  return rails_find(rails, &link->rail_count, &near, &far, handshake->listens);
}

static ncclResult_t open_rail(struct connection *connection, struct verbs_rail *rail,
                              const struct nic *nic, struct rail_keys *keys) {
  struct verbs_link *link = connection->state;
  const struct verbs_settings *settings = connection->nics->settings;
  const struct memory *slots = &link->relay.memory;
  /* Only completions order what the NIC writes, so PCIe need not. */
  unsigned access = settings->relaxed_ordering ? IBV_ACCESS_RELAXED_ORDERING : 0;
  TRY(bundle_open(&rail->bundle, nic, settings, link->queue_pairs,
                  verbs_queue_depth(connection->plan)));
  TRY(bundle_register(&rail->bundle, slots->host, slots->bytes, access, &rail->slots));
  TRY(bundle_register(&rail->bundle, link->mail.host, link->mail.bytes, access, &rail->mail));
  keys->inbox = (struct place_key){(uintptr_t)slots->host, rail->slots->rkey};
  keys->mail = (struct place_key){(uintptr_t)link->mail.host, rail->mail->rkey};
  for (uint32_t pair = 0; pair < link->queue_pairs; pair++)
    keys->numbers[pair] = rail->bundle.pairs[pair]->qp_num;
  return ncclSuccess;
}

static struct text describe_route(struct connection *connection, const struct rail *rails) {
  struct verbs_link *link = connection->state;
  struct text text = text_begin(link->route, sizeof link->route);
  for (uint32_t i = 0; i < link->rail_count; i++) {
    rail_describe(&text, &rails[i]);
    text_add(&text, "; ");
  }
  text_add(&text, "%u queue pair%s", link->rail_count * link->queue_pairs,
           link->rail_count * link->queue_pairs > 1 ? "s" : "");
  connection->route = link->route;
  return text;
}

static ncclResult_t report_silence(struct bundle *bundle) {
  bundle_hear(bundle);
  char buffer[400];
  struct text text = text_begin(buffer, sizeof buffer);
  if (bundle_has_failed(bundle)) {
    bundle_describe_failure(&text, bundle);
  } else {
    text_add(&text, "a first packet did not cross between %s:%u and the far port",
             bundle->nic->name, bundle->nic->port);
  }
  return error_set(ncclSystemError, "%s. The link has never worked", buffer);
}

/* The probe takes one slot, and so one queue pair. A packet of full size proves all the others. */
static ncclResult_t greet(struct verbs_link *link, struct patience patience) {
  size_t at = 2 * mailbox_bytes(link->relay.plan);
  for (struct verbs_rail *rail = link->rails; rail < link->rails + link->rail_count; rail++) {
    struct write greeting = {.local = link->mail.host + at,
                             .region = rail->mail,
                             .bytes = GREETING_BYTES,
                             .remote = place_after(rail->far.mail, at)};
    for (uint32_t pair = 0; pair < link->queue_pairs; pair++)
      bundle_post(&rail->bundle, pair, &greeting, 1, 0, true);
  }
  for (struct verbs_rail *rail = link->rails; rail < link->rails + link->rail_count; rail++) {
    struct bundle_event events[BUNDLE_MOST_EVENTS];
    for (uint32_t seen = 0; (seen += bundle_poll(&rail->bundle, events)) < 2 * link->queue_pairs;) {
      if (bundle_has_failed(&rail->bundle) || socket_check_patience(patience) != ncclSuccess)
        return report_silence(&rail->bundle);
      clock_sleep(GREETING_NAP);
    }
  }
  return ncclSuccess;
}

/* Nothing is sent before both ends can receive. */
static ncclResult_t prove(struct connection *connection, struct handshake *handshake,
                          const struct rail *rails) {
  struct verbs_link *link = connection->state;
  struct patience patience = handshake_patience(handshake);
  for (uint32_t i = 0; i < link->rail_count; i++) {
    TRY(bundle_connect(&link->rails[i].bundle, connection->nics->settings, &rails[i],
                       link->rails[i].far.numbers, patience));
  }
  TRY(handshake_agree(handshake, ncclSuccess));
  return greet(link, handshake_patience(handshake));
}

static ncclResult_t prove_and_remember(struct connection *connection, struct handshake *handshake,
                                       const struct rail *rails) {
  int64_t start = clock_now();
  ncclResult_t result = prove(connection, handshake, rails);
  if (result == ncclSuccess) {
    nics_note_success(connection->nics);
  } else if (clock_now() - start > SHORTEST_SILENCE) {
    nics_note_silence(connection->nics, connection->peer->host);
  }
  return result;
}

ncclResult_t verbs_connect(struct connection *connection, struct handshake *handshake) {
  struct verbs_link *link = connection->state;
  const struct nics *nics = connection->nics;
  link->line = -1;
  const char *omen = nics_foresee_silence(nics, connection->peer->host);
  if (omen) return error_set(ncclSystemError, "%s", omen);
  struct rail rails[MAX_RAILS];
  TRY(agree_on_rails(connection, handshake, rails));
  struct text route = describe_route(connection, rails);

  struct rail_keys near[MAX_RAILS] = {0};
  struct rail_keys far[MAX_RAILS];
  TRY(relay_open(&link->relay, connection));
  TRY(memory_create(&link->mail, NULL, 2 * mailbox_bytes(connection->plan) + GREETING_BYTES, NULL));
  for (uint32_t i = 0; i < link->rail_count; i++)
    TRY(open_rail(connection, &link->rails[i], &nics->list[rails[i].near.port.nic], &near[i]));
  gpudirect_try(connection, rails, near, &route);

  TRY(swap(link, handshake, near, far, sizeof near));
  for (uint32_t i = 0; i < link->rail_count; i++) link->rails[i].far = far[i];
  return prove_and_remember(connection, handshake, rails);
}

/* The line closes first, so that the peer knows why its writes fail. */
void verbs_close(struct connection *connection) {
  struct verbs_link *link = connection->state;
  descriptor_close(&link->line);
  for (uint32_t i = 0; i < link->rail_count; i++) bundle_close(&link->rails[i].bundle);
  gpudirect_close(link);
  for (uint32_t i = 0; i < link->rail_count; i++) {
    bundle_deregister(&link->rails[i].slots);
    bundle_deregister(&link->rails[i].mail);
  }
  memory_free(&link->mail);
  relay_close(&link->relay);
}
