// A sheet is a round as the movers see it, in shared memory: addresses and lengths. The stewards
// write it, so the movers know nothing of schedules, links or windows.
#pragma once

#include "device/poster.cuh"

struct alignas(16) Piece {
  const char *input;
  char *output;  // null unless the piece is kept
  uint32_t bytes;
};

// A move. Either it has one piece, which goes to all its targets, or piece i goes to target i.
struct alignas(16) Order {
  struct alignas(16) Units {
    uint32_t count;
    uint32_t shift;
    uint32_t in_piece;
    uint32_t inverse;
  } units;
  struct alignas(16) Terms {
    uint32_t targets;  // of each piece
    uint32_t sources;  // of a reduction, the input among them
    uint32_t own_turn;
    bool from_inputs;
    bool completes;
  } terms;
  Piece pieces[MAX_PEERS];
  // Slots, or pieces of the peers' windows.
  const char *from[MAX_PEERS + 1];  // in a reduction by turn, the input among them
  char *to[MAX_PEERS];
};

// How far the stewards have come with a round.
enum Stage : uint32_t {
  STAGE_PLANNED,  // the pieces are written, so inputs may be loaded
  STAGE_ROOMY,    // so is the rest, and the outgoing slots are free
  STAGE_SIGNED,   // the incoming slots have our signature
};

struct Sheet {
  struct alignas(16) Stages {
    Stage first;  // at which the movers hear of the round
    Stage last;
    bool ends_task;
  } stages;
  Order orders[VERB_COUNT];
  Duty duties[MAX_PEERS];
};

// The stewards write one sheet while the movers read a second, and the posters a third.
class Sheets {
 public:
  static constexpr int COUNT = 3;
  __device__ __forceinline__ explicit Sheets(Sheet *all) : all_(all) {}
  __device__ __forceinline__ Sheet &next() {
    Sheet &sheet = all_[index_];
    index_ = index_ == COUNT - 1 ? 0 : index_ + 1;
    return sheet;
  }

 private:
  Sheet *all_;
  uint32_t index_ = 0;
};
