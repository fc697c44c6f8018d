#include "device/ledger.h"

#include "base/error.h"
#include "os/gpu_memory.h"
#include "protocol/link.h"

ncclResult_t ledger_open(struct ledger *ledger, uint32_t counts, size_t shadow_bytes,
                         size_t *bytes) {
  size_t head = round_up(sizeof *ledger->tally + counts * sizeof *ledger->counts, LINK_ALIGNMENT);
  TRY(gpu_memory_take((void **)&ledger->tally, head + shadow_bytes, bytes));
  ledger->counts = (uint32_t *)(ledger->tally + 1);
  ledger->shadows = (char *)ledger->tally + head;
  return gpu_memory_zero(ledger->tally, head);
}

void ledger_close(const struct ledger *ledger) {
  gpu_memory_release(ledger->tally);
}
