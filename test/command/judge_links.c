/* usage: judge_links COUNT OUTCOMES
 * Measures and judges links whose outcomes are given, as {"A-B": [first, second], "*": [other]}, so
 * that no test depends on this machine's speed. Prints the findings and the matrix. */
#include <stdlib.h>

#include "doctor/findings.h"
#include "doctor/links.h"

static json_t *try_links(void *given, const json_t *links) {
  json_t *outcomes = json_array();
  FOR_EACH_ITEM (link, links) {
    char key[48];
    snprintf(key, sizeof key, "%zu-%zu", links_end(link, "a"), links_end(link, "b"));
    json_t *series = json_object_get(given, json_object_get(given, key) ? key : "*");
    json_array_append(outcomes, json_array_get(series, 0));
    if (json_array_size(series) > 1) json_array_remove(series, 0);
  }
  return outcomes;
}

int main(int argc, char **argv) {
  if (argc != 3) return 2;
  json_t *members = json_array(), *findings = json_array();
  for (long i = 0; i < strtol(argv[1], NULL, 10); i++)
    json_array_append_new(members, json_sprintf("node%ld", i));
  json_t *matrix =
      links_measure("TCP", members, (struct links_tester){try_links, json_loads(argv[2], 0, NULL)});
  links_judge(matrix, findings, "links", "Mend it.");
  links_print(matrix);
  findings_print(findings, LEVEL_OK);
  return 0;
}
