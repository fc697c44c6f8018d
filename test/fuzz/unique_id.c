/* The bytes of an ncclUniqueId. */
#include "control/unique_id.h"

#include <string.h>

#include "stage.h"

static void check_round_trip(const struct contact *contact) {
  union address addresses[CONTACT_MAX_ADDRESSES];
  union address again[CONTACT_MAX_ADDRESSES];
  int count = contact_list(contact, addresses);
  REQUIRE(count > 0);
  for (int i = 0; i < count; i++) {
    struct contact alone = contact_of(&addresses[i]);
    REQUIRE(contact_list(&alone, again) == 1 && address_same_host(&addresses[i], again));
    REQUIRE(address_port(again) == address_port(&addresses[i]));
  }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  stage_begin(data, size, NULL);
  struct unique_id id;
  ncclUniqueId packed;
  stage_fill(&packed, sizeof packed);
  ncclResult_t result = unique_id_unpack(&id, &packed);
  stage_check_result(result);
  if (result != ncclSuccess) return 0;
  char text[ADDRESS_TEXT_BYTES];
  stage_check_text(contact_text(&id.contact, text));
  check_round_trip(&id.contact);
  return 0;
}
