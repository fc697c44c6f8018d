#include "fail.h"

#include <errno.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

int fail_status = EXIT_FAILURE;

void fail_print(const char *format, ...) {
  char text[4096];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(text, sizeof text, format, arguments);
  va_end(arguments);
  fprintf(stderr, "%s: %s\n", program_invocation_short_name, text);
}

void fail_exit(void) {
  fflush(NULL);
  _exit(fail_status);
}

static void on_alarm(int) {
  static const char text[] = "benchmark: timed out inside a call to the library\n";
  (void)!write(STDERR_FILENO, text, sizeof text - 1);
  _exit(EXIT_FAILURE);
}

void fail_after(int seconds) {
  sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_alarm}, NULL);
  alarm((unsigned)seconds);
}

void *calloc_or_fail(size_t count, size_t size) {
  void *memory = calloc(count, size);
  if (!memory) FAIL("out of memory for %zu items of %zu bytes", count, size);
  return memory;
}
