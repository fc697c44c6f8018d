/* Settings: the input is an nccl.conf, and then its lines are the environment. */
#include "base/settings.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/log.h"
#include "base/name_list.h"
#include "collectives/plan.h"
#include "control/unique_id.h"
#include "stage.h"

enum { MOST_VARIABLES = 32 };

/* Some values are parsed, or found to clash, only where they are used. */
static void use(const struct settings *settings) {
  for (int term = 0; term < SETTINGS_TERM_COUNT; term++) {
    stage_check_text(settings->terms[term].value);
    stage_check_text(settings->terms[term].origin);
  }
  struct unique_id id;
  stage_check_result(unique_id_derive(&id, settings));
  name_list_selects(settings->socket_interfaces, "eth0", NAME_LIST_NO_PORT);
  name_list_selects(settings->verbs.devices, "mlx5_0", 1);
  static const struct census JOBS[] = {{2, 0, MAX_CHANNELS, FABRIC_MEMORY, 2},
                                       {8, 8, 132, FABRIC_GPU, 8},
                                       {MAX_RANKS, MAX_RANKS, 1, FABRIC_NETWORK, 8}};
  for (size_t i = 0; i < sizeof JOBS / sizeof *JOBS; i++) {
    struct plan plan;
    ncclResult_t result = plan_derive(&plan, &JOBS[i], settings);
    stage_check_result(result);
    REQUIRE(result != ncclSuccess || (plan.channels >= 1 && plan.channels <= MAX_CHANNELS));
  }
}

static void read_from(char **variables) {
  char **real = environ;
  struct settings settings;
  environ = variables;
  ncclResult_t result = settings_read(&settings, NULL);
  environ = real;
  stage_check_result(result);
  if (result == ncclSuccess) use(&settings);
}

static void read_as_file(const uint8_t *data, size_t size) {
  int file = memfd_create("nccl.conf", 0);
  REQUIRE(write(file, data, size) == (ssize_t)size);
  char variable[64];
  snprintf(variable, sizeof variable, "NCCL_CONF_FILE=/proc/self/fd/%d", file);
  read_from((char *[]){variable, NULL});
  close(file);
}

/* The first of two variables with one name holds, so the input cannot name a file. */
static void read_as_environment(const uint8_t *data, size_t size) {
  char *variables[MOST_VARIABLES + 1] = {"NCCL_CONF_FILE=/dev/null"};
  char *lines = strndup((const char *)data, size);
  char *rest = lines;
  for (int i = 1; i < MOST_VARIABLES; i++) variables[i] = strsep(&rest, "\n");
  read_from(variables);
  free(lines);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  log_host(); /* The log reads its settings now and never again, so no input opens a file. */
  read_as_file(data, size);
  read_as_environment(data, size);
  return 0;
}
