#include "command.h"

#include <getopt.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "terminal.h"

enum { MAX_FLAGS = 16, FIRST_LONG_CODE = 256 };

void command_fail(int status, const char *format, ...) {
  char text[4096];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(text, sizeof text, format, arguments);
  va_end(arguments);
  fflush(stdout);
  terminal_print(stderr, STYLE_BAD, "lockstep:");
  terminal_print(stderr, STYLE_PLAIN, " %s\n", text);
  exit(status);
}

void *command_allocate(size_t count, size_t size) {
  void *memory = calloc(count ? count : 1, size);
  if (!memory) command_fail(EXIT_UNABLE, "out of memory");
  return memory;
}

void *command_grow(void *array, size_t count, size_t size) {
  if (count & (count - 1)) return array;
  void *grown = reallocarray(array, count ? 2 * count : 1, size);
  if (!grown) command_fail(EXIT_UNABLE, "out of memory");
  return grown;
}

char *command_format(const char *format, ...) {
  char *text;
  va_list arguments;
  va_start(arguments, format);
  int length = vasprintf(&text, format, arguments);
  va_end(arguments);
  if (length < 0) command_fail(EXIT_UNABLE, "out of memory");
  return text;
}

int command_integer(const char *flag, const char *text, int least, int most) {
  char *end;
  long value = strtol(text, &end, 10);
  if (end == text || *end || value < least || value > most) {
    command_fail(EXIT_USAGE, "%s must be a whole number from %d to %d, not \"%s\"", flag, least,
                 most, text);
  }
  return (int)value;
}

static void print_flag(const struct command_flag *flag) {
  char buffer[64];
  struct text spelling = text_begin(buffer, sizeof buffer);
  if (flag->letter) text_add(&spelling, "-%c, ", flag->letter);
  text_add(&spelling, "--%s %s", flag->name, flag->value ? flag->value_name : "");
  printf("  %-21s %s\n", buffer, flag->help);
}

[[noreturn]] static void print_help(const struct command_syntax *syntax) {
  terminal_print(stdout, STYLE_STRONG, "usage: lockstep %s\n", syntax->usage);
  printf("\n%s\n\n", syntax->about);
  for (const struct command_flag *flag = syntax->flags; flag->name; flag++) print_flag(flag);
  print_flag(&(struct command_flag){.name = "help", .letter = 'h', .help = "print this"});
  if (syntax->closing) printf("\n%s\n", syntax->closing);
  exit(EXIT_FINE);
}

static int code_of(const struct command_syntax *syntax, const struct command_flag *flag) {
  return flag->letter ? flag->letter : FIRST_LONG_CODE + (int)(flag - syntax->flags);
}

static void apply(const struct command_syntax *syntax, int code, char **argv) {
  if (code == 'h') print_help(syntax);
  for (const struct command_flag *flag = syntax->flags; flag->name; flag++) {
    if (code_of(syntax, flag) != code) continue;
    if (flag->value) *flag->value = optarg;
    if (flag->given) *flag->given = true;
    return;
  }
  if (code == ':') command_fail(EXIT_USAGE, "%s needs a value", argv[optind - 1]);
  char letter[] = {'-', (char)optopt, '\0'};
  command_fail(EXIT_USAGE, "%s does not take %s; `lockstep %s --help` lists its flags", argv[0],
               optopt > 0 && optopt < FIRST_LONG_CODE ? letter : argv[optind - 1], argv[0]);
}

char **command_parse(const struct command_syntax *syntax, int argc, char **argv) {
  struct option names[MAX_FLAGS + 2] = {{"help", no_argument, NULL, 'h'}};
  char buffer[2 * MAX_FLAGS + 4];
  struct text letters = text_begin(buffer, sizeof buffer);
  text_add(&letters, "%s:h", syntax->wraps_program ? "+" : "");
  for (int i = 0; i < MAX_FLAGS && syntax->flags[i].name; i++) {
    const struct command_flag *flag = &syntax->flags[i];
    int argument = flag->value ? required_argument : no_argument;
    names[i + 1] = (struct option){flag->name, argument, NULL, code_of(syntax, flag)};
    if (flag->letter) text_add(&letters, "%c%s", flag->letter, flag->value ? ":" : "");
  }
  for (int code; (code = getopt_long(argc, argv, buffer, names, NULL)) != -1;) {
    apply(syntax, code, argv);
  }
  if (!syntax->wraps_program && argc - optind > syntax->most_operands) {
    command_fail(EXIT_USAGE, "unexpected argument \"%s\"\nusage: lockstep %s",
                 argv[optind + syntax->most_operands], syntax->usage);
  }
  return argv + optind;
}
