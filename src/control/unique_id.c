#include "control/unique_id.h"

#include <string.h>

#include "base/error.h"
#include "control/version.h"
#include "os/random.h"

static_assert(sizeof(struct unique_id) == NCCL_UNIQUE_ID_BYTES,
              "the layout may never change, or have padding");

static const struct unique_id blank = {.magic = {'l', 'o', 'c', 'k', 's', 't', 'e', 'p'}};

ncclResult_t unique_id_mint(struct unique_id *id, const struct contact *contact) {
  *id = blank;
  id->version = version_wire();
  id->contact = *contact;
  return random_fill(&id->token, sizeof id->token);
}

/* FNV-1a at 128 bits. It only spreads the secret over a key, and the key is never sent. */
static struct token token_of_secret(const char *secret) {
  __extension__ typedef unsigned __int128 wide;
  const wide prime = (wide)1 << 88 | 0x13b;
  wide hash = (wide)0x6c62272e07bb0142 << 64 | 0x62b821756295c58d;
  for (; *secret; secret++) hash = (hash ^ (unsigned char)*secret) * prime;
  struct token token;
  memcpy(&token, &hash, sizeof token);
  return token;
}

ncclResult_t unique_id_derive(struct unique_id *id, const struct settings *settings) {
  *id = blank;
  id->version = version_wire();
  id->fixed = true;
  id->token = token_of_secret(settings->secret);
  union address address;
  ncclResult_t result = address_parse(&address, settings->comm_id, settings->socket_family);
  if (result != ncclSuccess)
    return error_set(result, "cannot use NCCL_COMM_ID=%s: %s", settings->comm_id, error_text());
  id->contact = contact_of(&address);
  return ncclSuccess;
}

void unique_id_pack(const struct unique_id *id, ncclUniqueId *packed) {
  memcpy(packed, id, sizeof *id);
}

ncclResult_t unique_id_unpack(struct unique_id *id, const ncclUniqueId *packed) {
  static const ncclUniqueId zeros;
  if (memcmp(packed, &zeros, sizeof zeros) == 0) {
    return error_set(ncclInvalidArgument,
                     "the unique id is all zeros\n"
                     "  Pass every rank the bytes that ncclGetUniqueId filled in.");
  }
  memcpy(id, packed, sizeof *id);
  if (memcmp(id->magic, blank.magic, sizeof id->magic) != 0) {
    return error_set(ncclInvalidArgument,
                     "the unique id was not made by Lockstep: it comes from another library, such "
                     "as NCCL, or is damaged\n"
                     "  Check that every process loads the same libnccl.so.2.");
  }
  union address addresses[CONTACT_MAX_ADDRESSES];
  if (contact_list(&id->contact, addresses) == 0 || id->fixed > 1) {
    return error_set(ncclInvalidArgument,
                     "the unique id is damaged\n"
                     "  Pass all %d bytes; they include zeros, and so are not a string.",
                     NCCL_UNIQUE_ID_BYTES);
  }
  return ncclSuccess;
}
