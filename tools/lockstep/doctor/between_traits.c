/* What differs between hosts that should be alike. */
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "command.h"
#include "doctor/between.h"
#include "doctor/findings.h"

enum { MOST_GROUPS = 6, MOST_NAMES = 4 };

static const json_t *trait_of(const json_t *host, const char *name) {
  return json_object_get(json_object_get(host, "traits"), name);
}

static void add_group(struct text *text, const json_t *group, const char *name) {
  text_add(text, "\n");
  FOR_EACH_ITEM (host, group) {
    if (host_index < MOST_NAMES)
      text_add(text, "%s%s", host_index ? ", " : "", json_text_at(host, "name"));
  }
  if (json_array_size(group) > MOST_NAMES)
    text_add(text, " and %zu more", json_array_size(group) - MOST_NAMES);
  const json_t *trait = trait_of(json_array_get(group, 0), name);
  text_add(text, ": %s", trait ? json_text_at(trait, "shown") : "none");
}

static void compare_trait(const json_t *hosts, const char *name, bool must_agree,
                          json_t *findings) {
  json_t *groups = json_object(), *group;
  FOR_EACH_ITEM (host, hosts) {
    const char *meaning = json_text_at(trait_of(host, name), "meaning");
    if (!json_object_get(groups, meaning)) json_object_set_new(groups, meaning, json_array());
    json_array_append(json_object_get(groups, meaning), host);
  }
  char buffer[3072];
  struct text text = text_begin(buffer, sizeof buffer);
  const char *meaning;
  size_t count = 0;
  json_object_foreach (groups, meaning, group) {
    if (count++ < MOST_GROUPS) add_group(&text, group, name);
  }
  if (count > MOST_GROUPS) text_add(&text, "\nand %zu more values", count - MOST_GROUPS);
  json_decref(groups);
  if (count < 2) return;
  findings_add(findings, must_agree ? LEVEL_PROBLEM : LEVEL_WARNING, "differs",
               must_agree ? "Make it the same everywhere, or init fails."
                          : "Make it the same everywhere, unless this is meant.",
               "%s differs between hosts%s", name, buffer);
}

static void compare_ranks(const json_t *ranks, json_t *findings) {
  bool *differs = command_allocate(json_array_size(ranks), sizeof *differs), any_differs = false;
  json_t *firsts = json_object();
  FOR_EACH_ITEM (rank, ranks) {
    const char *host = json_text_at(rank, "host");
    if (!json_object_get(firsts, host))
      json_object_set(firsts, host, json_object_get(rank, "terms"));
    differs[rank_index] =
        !json_equal(json_object_get(firsts, host), json_object_get(rank, "terms"));
    any_differs |= differs[rank_index];
  }
  char buffer[256];
  struct text text = text_begin(buffer, sizeof buffer);
  text_add_ranks(&text, differs, (int)json_array_size(ranks));
  if (any_differs) {
    findings_add(
        findings, LEVEL_PROBLEM, "differs",
        "Start all ranks with one environment. `lockstep bench` under the same launcher names the "
        "setting.",
        "a setting that all must agree on differs between %s and the first rank on the same host",
        buffer);
  }
  json_decref(firsts);
  free(differs);
}

void between_compare(const struct crew *crew, const json_t *hosts, json_t *findings) {
  size_t before = json_array_size(findings);
  json_t *traits = json_object(), *trait;
  FOR_EACH_ITEM (host, hosts) json_object_update_missing(traits, json_object_get(host, "traits"));
  const char *name;
  json_object_foreach (traits, name, trait)
    compare_trait(hosts, name, json_is_true(json_object_get(trait, "must_agree")), findings);
  json_decref(traits);
  compare_ranks(crew->ranks, findings);
  if (json_array_size(findings) > before) return;
  findings_add(findings, LEVEL_OK, "differs", NULL,
               "nothing: settings, versions and hardware are alike");
}
