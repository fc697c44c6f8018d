#include "os/listeners.h"

#include <errno.h>

#include "base/error.h"
#include "os/descriptor.h"
#include "os/socket.h"

/* A port that the system chooses for one address is rarely taken at another. */
enum { SYSTEM_CHOICES = 64 };

void listeners_close(struct listeners *listeners) {
  while (listeners->count > 0) descriptor_close(&listeners->fds[--listeners->count]);
}

/* With a `port` of zero the system chooses. A failure leaves its reason in errno. */
static ncclResult_t open_at(struct listeners *listeners, struct contact *contact, uint16_t port) {
  union address addresses[CONTACT_MAX_ADDRESSES];
  int count = contact_list(contact, addresses);
  bool is_surveyed = contact->port == 0;
  listeners->count = 0;
  for (union address *address = addresses; address < addresses + count; address++) {
    address_set_port(address, port);
    ncclResult_t result = socket_listen(address, is_surveyed, &listeners->fds[listeners->count]);
    if (result != ncclSuccess) {
      bool has_others = listeners->count > 0 || address + 1 < addresses + count;
      if (is_surveyed && errno == ENODEV && has_others) continue;
      listeners_close(listeners);
      return result;
    }
    listeners->count++;
    port = address_port(address);
  }
  contact->port = port;
  return ncclSuccess;
}

ncclResult_t listeners_open(struct listeners *listeners, struct contact *contact,
                            struct port_range ports) {
  if (contact->port) return open_at(listeners, contact, contact->port);
  int choices = ports.first ? ports.last - ports.first + 1 : SYSTEM_CHOICES;
  for (int choice = 0; choice < choices; choice++) {
    uint16_t port = ports.first ? (uint16_t)(ports.first + choice) : 0;
    ncclResult_t result = open_at(listeners, contact, port);
    if (result == ncclSuccess || errno != EADDRINUSE) return result;
  }
  if (!ports.first) return ncclSystemError;
  return error_set(ncclSystemError,
                   "every port of LOCKSTEP_PORTS=%u-%u is in use on this host. Allow 2 for each "
                   "of its ranks in each communicator, and 1 for each communicator being made",
                   ports.first, ports.last);
}
