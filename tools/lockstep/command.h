/* What the commands of `lockstep` share: exit statuses, flags and failing. */
#pragma once

#include <stddef.h>

enum {
  EXIT_FINE = 0,
  EXIT_FINDING = 1, /* the command worked, and what it looked at is broken */
  EXIT_USAGE = 2,   /* the command line is wrong */
  EXIT_UNABLE = 3,  /* the command could not look: no such file, no such job */
};

/* Sets `*given` if it takes no value, or else `*value`. Lists end with a NULL name. */
struct command_flag {
  const char *name; /* without dashes */
  const char *help;
  bool *given;
  const char **value;
  const char *value_name; /* "FILE" */
  char letter;            /* 0 for none */
};

struct command_syntax {
  const char *usage;   /* "status [FILE]" */
  const char *about;   /* for --help, above the flags */
  const char *closing; /* for --help, below them: examples and exit statuses */
  const struct command_flag *flags;
  int most_operands;
  bool wraps_program; /* flags end at the first operand, and any number follow */
};

/* Reads a command's arguments, of which argv[0] is its name. Returns the operands, which end with
 * NULL. Exits after --help or a mistake. */
char **command_parse(const struct command_syntax *syntax, int argc, char **argv);

/* Reads a flag's whole number, or exits with EXIT_USAGE. */
int command_integer(const char *flag, const char *text, int least, int most);

/* Prints "lockstep: TEXT" to stderr, and exits. */
[[noreturn]] void command_fail(int status, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* These exit with EXIT_UNABLE when memory runs out. The caller frees the result. */
void *command_allocate(size_t count, size_t size);
char *command_format(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Makes room for one more in an array of `count`, which only this has grown, from NULL. */
void *command_grow(void *array, size_t count, size_t size);
