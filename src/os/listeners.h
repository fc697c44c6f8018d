/* The sockets that listen at a contact: one for each of its addresses whose interface is still
 * there, and at no other. */
#pragma once

#include "os/contact.h"

struct listeners {
  int fds[CONTACT_MAX_ADDRESSES];
  int count;
};

/* Replaces a port of zero by one of `ports` that is free at all the addresses. */
ncclResult_t listeners_open(struct listeners *listeners, struct contact *contact,
                            struct port_range ports);

/* Accepts zeroed ones. */
void listeners_close(struct listeners *listeners);
