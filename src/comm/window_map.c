/* Three rounds, in each of which a rank talks with every other: offers, descriptors, outcomes. All
 * hear all, so all reach one verdict. Each takes its peers in ascending order, so no wait is part
 * of a cycle, and sees a round through even after a failure, so no peer is left waiting. */
#include "comm/window_map.h"

#include <stdlib.h>

#include "base/error.h"
#include "base/log.h"
#include "control/porter.h"
#include "os/allocation.h"
#include "os/descriptor.h"
#include "os/gpu_pointer.h"
#include "os/pages.h"

struct window_offer {
  uint64_t bytes;
  uint64_t lead;   /* from the start of the first piece */
  uint64_t extent; /* of all pieces */
  uint64_t pieces; /* zero if the memory cannot be shared */
};

struct talk {
  struct ncclComm *comm;
  struct window_map *map;
  struct window_offer ours;
  struct window_offer theirs[MAX_PEERS];
  struct handshake handshakes[MAX_PEERS];
  struct cause failure; /* the first, which fails the registration */
  bool is_refused;      /* this rank's own buffer */
  bool is_hint;
};

/* The same on all ranks. The plan's fabric is that of the slowest link. */
static bool maps_windows(const struct plan *plan) {
  if (plan->ranks == 1) return true;
  return plan_is_direct(plan) && plan->fabric == (plan->gpu_ranks ? FABRIC_GPU : FABRIC_MEMORY);
}

static void note(struct talk *talk, ncclResult_t result) {
  if (result && !talk->failure.result) error_save(&talk->failure, result);
}

static void settle_for_hint(struct talk *talk, const char *reason, uint32_t rank) {
  if (!talk->is_hint) {
    log_info(LOG_REG, "window %p is a hint because of rank %u: %s", (void *)talk->map->start, rank,
             reason);
  }
  talk->is_hint = true;
}

static ncclResult_t check_buffer(const struct gpu *gpu, char *start, size_t bytes) {
  if (ON_GPU(gpu)) {
    struct gpu_buffer buffer = {.argument = "buff", .start = start, .bytes = bytes};
    return gpu_pointer_check(gpu, &buffer, NULL);
  }
  size_t usable = pages_usable(start, bytes, false);
  if (usable == bytes) return ncclSuccess;
  if (usable == 0) return error_set(ncclInvalidArgument, "buff (%p) is not mapped", (void *)start);
  return error_set(ncclInvalidArgument, "buff (%p) has only %zu of its %zu bytes mapped",
                   (void *)start, usable, bytes);
}

static struct window_offer make_offer(const struct ncclComm *comm, const char *start,
                                      size_t bytes) {
  struct window_offer offer = {.bytes = bytes};
  while (comm->settings.windows && offer.extent < offer.lead + bytes) {
    struct mirror_piece piece;
    if (mirror_export(comm->gpu, start - offer.lead + offer.extent, &piece) != ncclSuccess) {
      return (struct window_offer){.bytes = bytes};
    }
    descriptor_close(&piece.fd);
    if (offer.pieces++ == 0) offer.lead = (uint64_t)(start - piece.start);
    offer.extent += piece.bytes;
  }
  return offer;
}

static ncclResult_t prepare(struct talk *talk) {
  const struct window_map *map = talk->map;
  TRY(check_buffer(talk->comm->gpu, map->start, map->bytes));
  talk->ours = make_offer(talk->comm, map->start, map->bytes);
  if (talk->ours.lead % NCCL_WIN_REQUIRED_ALIGNMENT == 0) return ncclSuccess;
  return error_set(ncclInvalidArgument,
                   "buff (%p) is not a multiple of %d bytes into its allocation",
                   (void *)map->start, NCCL_WIN_REQUIRED_ALIGNMENT);
}

static ncclResult_t swap_offers(struct talk *talk, uint32_t peer) {
  struct ncclComm *comm = talk->comm;
  struct handshake *handshake = &talk->handshakes[peer];
  TRY(porter_meet(comm->porter, comm->peers.ranks[peer], ERRAND_WINDOW, porter_alarm(comm->porter),
                  handshake));
  if (talk->is_refused) return handshake_agree(handshake, error_restore(&talk->failure));
  struct window_offer *offer = &talk->theirs[peer];
  TRY(handshake_swap(handshake, &talk->ours, offer, sizeof *offer));
  if (offer->pieces == 0) {
    settle_for_hint(talk, "its memory cannot be shared", handshake->peer);
  } else if (offer->lead > offer->extent || offer->bytes > offer->extent - offer->lead) {
    return error_set(ncclInternalError, "rank %u offers a window outside its memory",
                     handshake->peer);
  }
  return ncclSuccess;
}

static ncclResult_t send_piece(const struct talk *talk, uint32_t peer, int line,
                               const char **next) {
  struct mirror_piece piece;
  TRY(mirror_export(talk->comm->gpu, *next, &piece));
  *next = piece.start + piece.bytes;
  ncclResult_t result = socket_send(line, &piece.bytes, sizeof piece.bytes, piece.fd,
                                    handshake_patience(&talk->handshakes[peer]));
  descriptor_close(&piece.fd);
  return result;
}

static ncclResult_t receive_piece(const struct talk *talk, uint32_t peer, int line) {
  size_t bytes = 0;
  int fd = -1;
  TRY(socket_receive(line, &bytes, sizeof bytes, &fd, handshake_patience(&talk->handshakes[peer])));
  if (fd < 0) return error_set(ncclSystemError, "a descriptor was lost; is `ulimit -n` too low?");
  ncclResult_t result = mirror_append(&talk->map->mirrors[peer], talk->comm->gpu, bytes, fd);
  descriptor_close(&fd);
  return result;
}

/* In turns, so that few descriptors are in flight however many pieces there are. */
static ncclResult_t swap_pieces(struct talk *talk, uint32_t peer, int line) {
  const struct window_offer *offer = &talk->theirs[peer];
  struct mirror *mirror = &talk->map->mirrors[peer];
  const char *next = talk->map->start;
  TRY(mirror_reserve(mirror, talk->comm->gpu, offer->extent));
  for (uint64_t i = 0; i < larger(talk->ours.pieces, offer->pieces); i++) {
    if (i < talk->ours.pieces) TRY(send_piece(talk, peer, line, &next));
    if (i < offer->pieces) TRY(receive_piece(talk, peer, line));
  }
  talk->map->peers[peer] = mirror->address + offer->lead;
  if (mirror->filled == mirror->bytes) return ncclSuccess;
  return error_set(ncclInternalError, "the peer sent less memory than it announced");
}

/* Only a lost peer is a failure: without the mapping, calls still work. */
static ncclResult_t map_peer(struct talk *talk, uint32_t peer) {
  struct handshake *handshake = &talk->handshakes[peer];
  int line = -1;
  ncclResult_t result = handshake_open_line(handshake, true, &line);
  if (result == ncclSuccess) result = swap_pieces(talk, peer, line);
  descriptor_close(&line);
  result = handshake_agree(handshake, result);
  if (result == ncclSuccess || handshake->is_broken) return result;
  if (!talk->is_hint && handshake->listens) {
    log_warn("ranks %u and %u cannot map each other's window, so calls will copy its data: %s",
             talk->comm->rank, handshake->peer, error_text());
  }
  talk->is_hint = true;
  return ncclSuccess;
}

static ncclResult_t swap_outcomes(struct talk *talk, uint32_t peer) {
  struct handshake *handshake = &talk->handshakes[peer];
  uint8_t ours = talk->is_hint;
  uint8_t theirs = 0;
  TRY(handshake_swap(handshake, &ours, &theirs, sizeof ours));
  if (theirs) settle_for_hint(talk, "a mapping failed", handshake->peer);
  return ncclSuccess;
}

static void hold_round(struct talk *talk, ncclResult_t (*step)(struct talk *, uint32_t peer)) {
  for (uint32_t peer = 0; peer < talk->comm->peers.count; peer++) note(talk, step(talk, peer));
}

static ncclResult_t converse(struct talk *talk) {
  const struct ncclComm *comm = talk->comm;
  if (!maps_windows(&comm->plan)) {
    settle_for_hint(talk, "it does not share memory with all ranks", comm->rank);
    return check_buffer(comm->gpu, talk->map->start, talk->map->bytes);
  }
  note(talk, prepare(talk));
  talk->is_refused = talk->failure.result != ncclSuccess;
  if (!talk->ours.pieces) settle_for_hint(talk, "its memory cannot be shared", comm->rank);
  hold_round(talk, swap_offers);
  if (!talk->failure.result && !talk->is_hint) {
    hold_round(talk, map_peer);
    if (!talk->failure.result) hold_round(talk, swap_outcomes);
  }
  for (uint32_t peer = 0; peer < comm->peers.count; peer++) {
    descriptor_close(&talk->handshakes[peer].control);
  }
  return talk->failure.result ? error_restore(&talk->failure) : ncclSuccess;
}

static ncclResult_t make(struct window_map **map, struct ncclComm *comm, uint32_t id, char *start,
                         size_t bytes) {
  struct talk talk = {.comm = comm, .map = malloc(sizeof *talk.map)};
  if (!talk.map) return error_system("cannot allocate memory");
  *talk.map = (struct window_map){.id = id, .start = start, .bytes = bytes};
  allocation_hold(start, bytes);
  ncclResult_t result = converse(&talk);
  if (result != ncclSuccess || talk.is_hint) {
    window_map_free(talk.map);
    return result;
  }
  log_info(LOG_REG, "window %u at %p, of %zu bytes, is mapped by all ranks", id, (void *)start,
           bytes);
  *map = talk.map;
  return ncclSuccess;
}

ncclResult_t window_map_make(struct window_map **map, struct ncclComm *comm, uint32_t id,
                             char *start, size_t bytes) {
  struct gpu_visit visit;
  TRY(gpu_enter(comm->gpu, &visit));
  ncclResult_t result = make(map, comm, id, start, bytes);
  gpu_leave(visit);
  return result;
}

ncclResult_t window_map_check_hint(const struct ncclComm *comm, char *start) {
  struct gpu_visit visit;
  TRY(gpu_enter(comm->gpu, &visit));
  ncclResult_t result = check_buffer(comm->gpu, start, 1);
  gpu_leave(visit);
  return result;
}

void window_map_free(struct window_map *map) {
  for (int peer = 0; peer < MAX_PEERS; peer++) mirror_free(&map->mirrors[peer]);
  allocation_release(map->start, map->bytes);
  free(map);
}
