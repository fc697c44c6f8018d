/* What the fuzz targets share. A target plays the library's peers, as its input says. It gets a
 * turn whenever the library would sleep, and only it moves the clock, so a run needs no thread.
 *
 * The library can neither dial nor resolve: connect and getaddrinfo fail without a system call. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "os/address.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

#define REQUIRE(condition) ((condition) ? (void)0 : __builtin_trap())

/* Defines what the linker's --wrap puts in place of a function. */
#define WRAP(type, name, ...)      \
  type __real_##name(__VA_ARGS__); \
  type __wrap_##name(__VA_ARGS__); \
  type __wrap_##name(__VA_ARGS__)

/* `turn` may be NULL. Once the input is spent, each sleep also lasts as long as it asks to. */
void stage_begin(const uint8_t *data, size_t size, void (*turn)(void));
bool stage_is_spent(void);
void stage_wait(int64_t duration);

/* These take from the input, and give zeros when it is spent. `choices` is at most 256. */
uint32_t stage_pick(uint32_t choices);
void stage_fill(void *target, size_t bytes);
void stage_pass_time(void);

/* Overwrites a few parts of a well-formed message, or none. */
void stage_spoil(void *message, size_t bytes);

/* Spoils the message and sends it, at times in part. Drops all that the library has sent. */
void stage_send(int fd, void *message, size_t bytes);
void stage_drain(int fd);

/* A local connection, which never blocks. */
void stage_pair(int *librarys, int *ours);

/* For a local gate that the target itself has opened. Gives -1 if that has closed. */
int stage_call(const union address *own_gate);

/* Nothing from a peer or a file may steer a terminal. */
void stage_check_text(const char *text);

/* A failure has a code that the API knows, and says something. */
void stage_check_result(ncclResult_t result);
