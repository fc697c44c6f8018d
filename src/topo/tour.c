#include "topo/tour.h"

/* Every rank plans every host's tour, and a search that fails may take exponential time. Real
 * boards need a few dozen steps. */
enum { MOST_STEPS = 2000 };

struct search {
  const struct tour *tour;
  bool closes; /* the last GPU must have a link with the first */
  uint32_t steps;
  uint8_t path[TOUR_MOST_GPUS];
};

static uint8_t lowest(uint32_t gpus) {
  return (uint8_t)__builtin_ctz(gpus);
}

static bool is_known(struct spot spot) {
  return spot.number >= 1 && spot.number <= TOUR_MOST_GPUS;
}

/* One end's word is enough: the other's process may see only its own GPU. */
void tour_add(struct tour *tour, struct spot spot) {
  if (!is_known(spot)) return;
  uint32_t gpu = spot.number - 1;
  tour->gpus |= 1U << gpu;
  tour->nvlinks[gpu] |= spot.nvlinks;
  for (uint32_t others = spot.nvlinks; others; others &= others - 1)
    tour->nvlinks[lowest(others)] |= 1U << gpu;
}

/* The GPUs among `gpus` that NVLink joins to the first, directly or through others of them. */
static uint32_t find_island(const struct tour *tour, uint32_t gpus) {
  uint32_t island = 0;
  for (uint32_t shore = 1U << lowest(gpus); shore; shore &= ~island) {
    uint8_t gpu = lowest(shore);
    island |= 1U << gpu;
    shore |= tour->nvlinks[gpu] & gpus;
  }
  return island;
}

/* Continues a path of `length` GPUs with one of `choices`, and then through the rest of `left`. */
static bool extend(struct search *search, uint32_t length, uint32_t choices, uint32_t left) {
  if (!left) return !search->closes || (choices >> search->path[0] & 1);
  for (choices &= left; choices && search->steps < MOST_STEPS; choices &= choices - 1) {
    uint8_t gpu = search->path[length] = lowest(choices);
    search->steps++;
    if (extend(search, length + 1, search->tour->nvlinks[gpu], left & ~(1U << gpu))) return true;
  }
  return false;
}

/* A cycle if there is one, for the ring of a job on one host; or else a path; or else any order. */
static struct search cross_island(const struct tour *tour, uint32_t island) {
  struct search search = {.tour = tour, .closes = true};
  if (extend(&search, 0, 1U << lowest(island), island)) return search;
  search = (struct search){.tour = tour};
  if (extend(&search, 0, island, island)) return search;
  for (uint32_t i = 0; island; island &= island - 1) search.path[i++] = lowest(island);
  return search;
}

void tour_plan(struct tour *tour) {
  uint8_t turn = 0;
  for (uint32_t left = tour->gpus; left;) {
    uint32_t island = find_island(tour, left);
    struct search search = cross_island(tour, island);
    for (int i = 0; i < __builtin_popcount(island); i++) tour->turns[search.path[i]] = ++turn;
    left &= ~island;
  }
}

uint8_t tour_turn(const struct tour *tour, struct spot spot) {
  return is_known(spot) ? tour->turns[spot.number - 1] : 0;
}
