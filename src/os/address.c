#include "os/address.h"

#include <arpa/inet.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/text.h"
#include "os/random.h"

struct host_bytes address_host(const union address *address) {
  if (address->any.sa_family == AF_INET)
    return (struct host_bytes){(const uint8_t *)&address->v4.sin_addr, sizeof(struct in_addr)};
  return (struct host_bytes){address->v6.sin6_addr.s6_addr,
                             address->any.sa_family == AF_INET6 ? sizeof(struct in6_addr) : 0};
}

/* Both families keep it in the same place. */
uint16_t address_port(const union address *address) {
  return address_host(address).count ? ntohs(address->v4.sin_port) : 0;
}

void address_set_port(union address *address, uint16_t port) {
  if (address_host(address).count) address->v4.sin_port = htons(port);
}

bool address_equals(const union address *one, const union address *other) {
  return one->any.sa_family == other->any.sa_family && memcmp(one, other, address_length(one)) == 0;
}

bool address_same_host(const union address *one, const union address *other) {
  struct host_bytes host = address_host(one);
  return one->any.sa_family == other->any.sa_family &&
         memcmp(host.start, address_host(other).start, host.count) == 0;
}

bool address_is_link_local(const union address *address) {
  return address->any.sa_family == AF_INET6 && IN6_IS_ADDR_LINKLOCAL(&address->v6.sin6_addr);
}

bool address_stays_on_host(const union address *address) {
  if (address->any.sa_family == AF_INET) return address_host(address).start[0] == IN_LOOPBACKNET;
  return address->any.sa_family != AF_INET6 || IN6_IS_ADDR_LOOPBACK(&address->v6.sin6_addr);
}

void address_add_host(struct text *text, const union address *address) {
  char host[INET6_ADDRSTRLEN] = "";
  inet_ntop(address->any.sa_family, address_host(address).start, host, sizeof host);
  text_add(text, "%s", host);
}

const char *address_text(const union address *address, char text[ADDRESS_TEXT_BYTES]) {
  struct text words = text_begin(text, ADDRESS_TEXT_BYTES);
  int family = address->any.sa_family;
  if (family != AF_INET && family != AF_INET6) {
    text_add(&words, family == AF_UNIX ? "local socket" : "an invalid address");
    return text;
  }
  if (family == AF_INET6) text_add(&words, "[");
  address_add_host(&words, address);
  text_add(&words, "%s:%u", family == AF_INET6 ? "]" : "", address_port(address));
  return text;
}

ncclResult_t address_local(union address *address) {
  uint64_t number;
  TRY(random_fill(&number, sizeof number));
  char name[sizeof address->local.name];
  snprintf(name, sizeof name, "lockstep-%016llx", (unsigned long long)number);
  memset(address, 0, sizeof *address);
  address->local.family = AF_UNIX;
  memcpy(address->local.name + 1, name, sizeof name - 1);
  return ncclSuccess;
}

socklen_t address_length(const union address *address) {
  switch (address->any.sa_family) {
    case AF_INET: return sizeof address->v4;
    case AF_INET6: return sizeof address->v6;
    case AF_UNIX: return sizeof address->local;
    default: return 0;
  }
}

union address address_from(const struct sockaddr *source) {
  union address address = {.local.family = source->sa_family};
  memcpy(&address, source, address_length(&address));
  return address;
}

static bool is_port(const char *text) {
  size_t digits = strspn(text, "0123456789");
  long port = strtol(text, NULL, 10);
  return text[digits] == '\0' && port >= 1 && port <= UINT16_MAX;
}

/* Returns the port's text, or NULL if `text` has none of the three forms. */
static const char *split_host(const char *text, char host[SETTING_TEXT_BYTES]) {
  const char *colon = strrchr(text, ':');
  if (!colon || !is_port(colon + 1)) return NULL;
  size_t length = (size_t)(colon - text);
  size_t bracket = length >= 2 && text[0] == '[' && colon[-1] == ']' ? 1 : 0;
  text_copy_name(host, SETTING_TEXT_BYTES, text + bracket, length - 2 * bracket);
  return host[0] && (bracket || !strchr(host, ':')) ? colon + 1 : NULL;
}

/* All ranks of a job ask at once, and a name server may turn some away. */
static ncclResult_t resolve(const char *host, const char *port, const struct addrinfo *hints,
                            struct addrinfo **found) {
  int failure = getaddrinfo(host, port, hints, found);
  for (int64_t pause = 30 * MILLISECOND; failure == EAI_AGAIN && pause < SECOND / 2; pause *= 3) {
    clock_sleep(pause);
    failure = getaddrinfo(host, port, hints, found);
  }
  if (!failure) return ncclSuccess;
  if (failure == EAI_SYSTEM) return error_system("cannot resolve %s", host);
  return error_set(failure == EAI_AGAIN ? ncclSystemError : ncclInvalidArgument,
                   "cannot resolve %s: %s", host, gai_strerror(failure));
}

ncclResult_t address_parse(union address *address, const char *text, int family) {
  char host[SETTING_TEXT_BYTES];
  const char *port = split_host(text, host);
  if (!port) {
    return error_set(ncclInvalidArgument,
                     "expected ipv4:port, [ipv6]:port or host:port, with a port from 1 to 65535");
  }
  struct addrinfo hints = {
      .ai_family = family, .ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
  struct addrinfo *found;
  TRY(resolve(host, port, &hints, &found));
  /* Hosts order the two families differently, and all ranks must choose alike. */
  const struct addrinfo *chosen = found;
  for (const struct addrinfo *other = found->ai_next; other; other = other->ai_next) {
    if (chosen->ai_family != AF_INET && other->ai_family == AF_INET) chosen = other;
  }
  *address = address_from(chosen->ai_addr);
  freeaddrinfo(found);
  return ncclSuccess;
}
