#include "host/courier.h"

#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "collectives/transfer_check.h"
#include "host/cache.h"
#include "host/filler.h"
#include "protocol/ll.h"

struct duty {
  struct lane *lane;
  struct track track;
};

struct host_courier {
  struct link_shape shapes[FABRIC_COUNT];
  struct status *status;
  struct proxy *proxy;
  struct lane *kept;
  struct filler *fillers; /* one for each of those */
  struct duty *duties;    /* the lanes that are not done */
  uint32_t duty_count;
  uint32_t routes;
  bool checks_data;
  struct vigil flushing;
};

ncclResult_t host_courier_open(struct host_courier **courier, const struct link_shape *shapes,
                               uint32_t kept, struct status *status, bool checks_data) {
  struct host_courier *made = *courier = calloc(1, sizeof *made);
  if (!made) return error_system("cannot allocate memory");
  memcpy(made->shapes, shapes, sizeof made->shapes);
  made->status = status;
  made->checks_data = checks_data;
  made->kept = calloc(kept, sizeof *made->kept);
  made->fillers = calloc(kept, sizeof *made->fillers);
  made->duties = calloc(kept, sizeof *made->duties);
  return made->kept && made->fillers && made->duties ? ncclSuccess
                                                     : error_system("cannot allocate memory");
}

void host_courier_close(struct host_courier *courier) {
  if (!courier) return;
  free(courier->kept);
  free(courier->fillers);
  free(courier->duties);
  free(courier);
}

void host_courier_begin(struct host_courier *courier, const struct manifest *manifest,
                        struct proxy *proxy, uint32_t call) {
  struct record *record = &courier->status->record;
  record_start(record, &record->transfers, signature_for_slot(manifest->summary, call, 0),
               TICKET_OF_HOST);
  courier->flushing = (struct vigil){0};
  courier->proxy = proxy;
  courier->duty_count = manifest->lanes;
  courier->routes = manifest->route_count;
  const struct route *route = manifest->routes;
  for (uint32_t index = 0; index < manifest->lanes; index++) {
    if (route + 1 < manifest->routes + manifest->route_count && route[1].first_lane == index)
      route++;
    uint32_t channel = index - route->first_lane;
    struct duty *duty = &courier->duties[index];
    *duty = (struct duty){&courier->kept[route->first_kept + channel],
                          track_of(route, manifest->parcels, courier->shapes, channel)};
    lane_begin(duty->lane, &duty->track, courier->status);
  }
}

static struct slot ll_slot(const struct haul *haul) {
  return (struct slot){haul->slot_data - sizeof(struct flagged_signature), haul->flag};
}

static bool send_piece(const struct host_courier *courier, const struct duty *duty) {
  struct haul haul;
  if (!lane_can_send(duty->lane, &duty->track, &haul)) return false;
  if (haul.protocol == PROTOCOL_LL) {
    ll_pack(ll_slot(&haul), haul.buffer, haul.bytes);
  } else if (haul.bytes > 0) {
    filler_copy(&courier->fillers[duty->lane - courier->kept], haul.slot_data, haul.buffer,
                haul.bytes);
  }
  if (courier->checks_data)
    lane_seal(duty->lane, &duty->track, checksum_sum(haul.buffer, haul.bytes));
  lane_sent(duty->lane, &duty->track);
  /* The credit is slow to read, and better read now than before the next message. */
  if (!link_has_room(duty->lane->out.step, duty->lane->credit))
    duty->lane->credit = word_acquire(link_credit(duty->track.link.inbox));
  return true;
}

/* After a damaged piece none is sound again, though a second read might be: the monitor ends the
 * call. The first channel takes part in all messages, so it knows how many came before the group.
 */
static bool is_sound(const struct host_courier *courier, const struct duty *duty,
                     const struct haul *haul) {
  if (!courier->checks_data || track_is_local(&duty->track)) return true;
  struct damage damage;
  if (!lane_find_damage(duty->lane, &duty->track, checksum_sum(haul->buffer, haul->bytes), &damage))
    return !word_load(&courier->status->has_damage);
  const struct route *route = duty->track.route;
  const struct cursor *first = &courier->kept[route->first_kept].in;
  damage.number += first->messages - (first->parcel - route->receives);
  status_note_damage(courier->status, &damage);
  return false;
}

/* As if all peers sent as much. A checksum reads the data again. */
static uint64_t fresh_in_transfers(const struct host_courier *courier, const struct duty *duty) {
  const struct parcel *parcel = &duty->track.parcels[duty->lane->in.parcel];
  return parcel->overwrites || courier->checks_data ? 0 : parcel->bytes * courier->routes;
}

static void expect_piece(const struct duty *duty) {
  if (cursor_is_done(&duty->lane->in) || track_is_local(&duty->track)) return;
  struct haul haul = cursor_haul(&duty->lane->in, &duty->track, duty->track.link.inbox);
  if (haul.protocol == PROTOCOL_SIMPLE) cache_expect(haul.slot_data, haul.bytes);
}

static bool receive_piece(const struct host_courier *courier, const struct duty *duty) {
  struct haul haul;
  expect_piece(duty);
  if (!lane_can_receive(duty->lane, &duty->track, &haul)) return false;
  if (haul.protocol == PROTOCOL_LL) {
    if (!ll_unpack(ll_slot(&haul), haul.buffer, haul.bytes)) return false;
  } else if (haul.bytes > 0) {
    cache_deliver(haul.buffer, haul.slot_data, haul.bytes, fresh_in_transfers(courier, duty));
  }
  if (!is_sound(courier, duty, &haul)) return false;
  lane_received(duty->lane, &duty->track);
  return true;
}

enum host_state host_courier_advance(struct host_courier *courier) {
  bool moved = false;
  for (uint32_t i = 0; i < courier->duty_count; i++)
    moved |= send_piece(courier, &courier->duties[i]);
  for (uint32_t i = courier->duty_count; i-- > 0;) {
    moved |= receive_piece(courier, &courier->duties[i]);
    if (lane_is_done(courier->duties[i].lane))
      courier->duties[i] = courier->duties[--courier->duty_count];
  }
  if (courier->proxy) moved |= proxy_turn(courier->proxy);
  if (courier->duty_count == 0 && (!courier->proxy || proxy_is_flushed(courier->proxy, false)))
    return HOST_DONE;
  return moved ? HOST_MOVED : HOST_BLOCKED;
}

void host_courier_note_waiting(struct host_courier *courier) {
  struct status *status = courier->status;
  if (courier->duty_count == 0) vigil_show(&courier->flushing, &status->flushing, false);
  for (uint32_t i = 0; i < courier->duty_count && !word_load(&status->has_transfer_fault); i++) {
    lane_note_wait(courier->duties[i].lane, &courier->duties[i].track, status, true);
    struct transfer_fault fault = {0};
    if (lane_find_fault(courier->duties[i].lane, &courier->duties[i].track, status, &fault))
      status_note_transfer_fault(status, &fault);
  }
}
