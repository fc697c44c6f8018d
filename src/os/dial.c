#include "os/dial.h"

#include "base/clock.h"
#include "base/error.h"
#include "os/descriptor.h"
#include "os/scout.h"

static ncclResult_t show_pass(const union address *address, enum proof_kind kind,
                              const struct token *token, uint32_t caller, struct patience patience,
                              int *fd) {
  struct proof proof;
  TRY(proof_make(&proof, kind, caller, token, address));
  ncclResult_t result = socket_connect(address, patience, fd);
  if (result == ncclSuccess) result = socket_send(*fd, &proof, sizeof proof, -1, patience);
  if (result != ncclSuccess) descriptor_close(fd);
  return result;
}

ncclResult_t dial_address(const union address *address, const struct token *token, uint32_t caller,
                          struct patience patience, int *fd) {
  *fd = -1;
  return show_pass(address, PROOF_PASS, token, caller, patience, fd);
}

ncclResult_t dial_contact(const struct dial *dial, int *fd) {
  *fd = -1;
  union address addresses[CONTACT_MAX_ADDRESSES];
  int count = contact_list(dial->contact, addresses);
  if (count == 0) return error_set(ncclRemoteError, "it has given no address");
  union address address = addresses[0];
  bool is_certain = count == 1 && !address_is_link_local(&address) &&
                    (dial->is_given || address_stays_on_host(&address));
  if (!is_certain) TRY(scout_find(dial, &address));
  struct patience patience = dial->patience;
  patience.deadline = clock_earlier(patience.deadline, clock_now() + dial->network->silence);
  return show_pass(&address, dial->is_given ? PROOF_ROVING_PASS : PROOF_PASS, &dial->token,
                   dial->caller, patience, fd);
}
