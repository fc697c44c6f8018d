#include "kin.h"

#include <stdlib.h>

#include "command.h"

size_t kin_number(json_t *catalog, const char *key) {
  json_t *known = json_object_get(catalog, key);
  if (known) return (size_t)json_integer_value(known);
  size_t number = json_object_size(catalog);
  if (json_object_set_new_nocheck(catalog, key, json_integer((json_int_t)number)) != 0)
    command_fail(EXIT_UNABLE, "out of memory");
  return number;
}

size_t kin_job(struct kin *kin, const char *communicator) {
  if (!kin->catalog) kin->catalog = json_object();
  size_t count = json_object_size(kin->catalog);
  size_t member = kin_number(kin->catalog, communicator);
  if (member == count) {
    kin->elders = command_grow(kin->elders, count, sizeof *kin->elders);
    kin->elders[member] = member;
  }
  while (kin->elders[member] != member)
    member = kin->elders[member] = kin->elders[kin->elders[member]];
  return member;
}

void kin_join(struct kin *kin, const char *communicator, const char *process) {
  char *key = command_format("process %s", process);
  size_t one = kin_job(kin, communicator);
  size_t other = kin_job(kin, key);
  kin->elders[other] = one;
  free(key);
}

void kin_free(struct kin *kin) {
  json_decref(kin->catalog);
  free(kin->elders);
}
