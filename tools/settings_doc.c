/* Prints docs/settings.md from the table of settings. */
#include <stdio.h>

#include "base/settings_table.h"
#include "base/span.h"

static const char introduction[] =
    "# Settings\n"
    "\n"
    "<!-- Printed by tools/settings_doc.c from src/base/settings_table.c. Edit those. -->\n"
    "\n"
    "Settings are read at each init; those for logging take effect once a process. The first of\n"
    "these that names a setting holds:\n"
    "\n"
    "1. the environment\n"
    "2. the file that `NCCL_CONF_FILE` names, or else `.nccl.conf` in the user's home directory\n"
    "3. `/etc/nccl.conf`\n"
    "4. the `ncclConfig_t` given to init\n"
    "\n"
    "Files hold `NAME=value` lines, and may have comments, quotes, `export` and CRLF line ends.\n"
    "Within a file the first line for a name holds. Files never change the process's environment.\n"
    "A file that is not plain text, or is larger than 1 MiB, is ignored with a warning.\n"
    "\n"
    "Words may be in any letter case, and spaces or quotes around a value are ignored. `k`, `M` "
    "and\n"
    "`G` are powers of 1024. An empty value means the default. A value that cannot be read fails\n"
    "init on every rank with `ncclInvalidUsage`, naming its source and the accepted forms.\n"
    "A name that is not on this page is ignored, with one warning if it is close to one that is.\n"
    "\n"
    "The first two tables hold what takes effect, the third what gets a nearest equivalent, and "
    "the\n"
    "last what is accepted without effect.\n";

static const char about_agreed[] =
    "Init compares these by meaning (`4M` equals `4194304`), and fails on every rank if they "
    "differ.\n"
    "\n"
    "Asking for an algorithm or protocol that only NCCL has selects the nearest one, with a "
    "warning.\n"
    "Excluding one, as in `NCCL_ALGO=^NVLS`, excludes nothing. The collectives are Broadcast, "
    "Reduce,\n"
    "AllGather, ReduceScatter and AllReduce: `NCCL_ALGO=\"ring;allreduce:tree\"`.\n"
    "\n";

static const char about_requests[] =
    "Turning one of these on, or naming a file or plugin, gives one warning a process that says "
    "what\n"
    "is used instead. `NCCL_ALGO` and `NCCL_PROTO` do the same for NVLS, CollNet, PAT and LL128.\n"
    "\n";

enum section { SECTION_AGREED, SECTION_OWN, SECTION_REQUESTS };

static enum section section_of(const struct setting *setting) {
  if (setting->type->bytes == 0) return SECTION_REQUESTS;
  return setting->agreed ? SECTION_AGREED : SECTION_OWN;
}

static void print_names(const struct setting *setting) {
  const char *separator = "";
  for (int i = 0; i < SETTING_MAX_NAMES && setting->names[i]; i++) {
    printf("%s`%s`", separator, setting->names[i]);
    separator = ", ";
  }
  if (setting->config_name) printf("%s`config.%s`", separator, setting->config_name);
}

static void print_row(const struct setting *setting) {
  char forms[1024];
  struct text text = text_begin(forms, sizeof forms);
  setting->type->add_forms(setting, &text);
  printf("| ");
  print_names(setting);
  if (setting->preset) {
    printf(" | `%s`", setting->preset);
  } else {
    printf(" | unset");
  }
  printf(" | %s | %s |\n", forms, setting->help);
}

static void print_section(const char *title, const char *preface, enum section section) {
  printf("\n## %s\n\n%s| Name | Default | Values | Meaning |\n|---|---|---|---|\n", title, preface);
  for (const struct setting *setting = settings_table; setting->type; setting++) {
    if (section_of(setting) == section) print_row(setting);
  }
}

static void print_inert(void) {
  printf(
      "\n## Accepted without effect\n\n"
      "Their values are not examined. `NCCL_DEBUG=INFO` lists those that are set.\n\n"
      "| Topic | Names |\n|---|---|\n");
  for (const struct inert_names *row = settings_inert; row->topic; row++) {
    printf("| %s |", row->topic);
    for (struct span rest = span_of(row->names); rest.length > 0;) {
      struct span name = span_split(&rest, ' ');
      printf(" `NCCL_%.*s`", SPAN_ARGUMENTS(name));
    }
    printf(" |\n");
  }
}

int main(void) {
  printf("%s", introduction);
  print_section("Settings that all ranks must agree on", about_agreed, SECTION_AGREED);
  print_section("Settings of each rank's own", "", SECTION_OWN);
  print_section("Requests that get a nearest equivalent", about_requests, SECTION_REQUESTS);
  print_inert();
  return 0;
}
