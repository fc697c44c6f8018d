#include "comm/warned.h"

static _Atomic uint16_t remembered;

uint16_t warned_recall(void) {
  return remembered;
}

uint16_t warned_note(uint16_t warnings) {
  return warnings & (uint16_t)~atomic_fetch_or(&remembered, warnings);
}

uint16_t warned_before(const struct ncclComm *comm) {
  uint16_t warnings = 0;
  for (uint32_t rank = 0; rank < comm->ranks; rank++) warnings |= comm->profiles[rank].warned;
  return warnings;
}
