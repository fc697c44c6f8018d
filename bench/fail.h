/* Ending the benchmark when it cannot go on. */
#pragma once

#include <stddef.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

/* Prints one line to stderr. */
void fail_print(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* 1, unless the program says otherwise. */
extern int fail_status;

/* Exits with fail_status. It skips exit handlers, which could wait for a stuck kernel or thread. */
[[noreturn]] void fail_exit(void);

#define FAIL(...) (fail_print(__VA_ARGS__), fail_exit())

/* Fails after `seconds`, unless called again first; 0 disarms. This ends the waits that cannot be
 * polled: init, and any call on host memory. */
void fail_after(int seconds);

/* Returns zeroed memory, or fails. */
void *calloc_or_fail(size_t count, size_t size);
