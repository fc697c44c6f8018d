/* The types of NCCL_ALGO and NCCL_PROTO: "list[;collective:list]...", which leaves each collective
 * a set of methods. */
#include "base/settings_words.h"

#define BIT(index) (1U << (index))
#define DIRECT (BIT(ALGORITHM_ONE_SHOT) | BIT(ALGORITHM_TWO_SHOT))
#define RING BIT(ALGORITHM_RING)
#define TREE BIT(ALGORITHM_TREE)

struct methods {
  unsigned count;
  const char *(*name)(unsigned method);
  const struct setting_word *groups;
  const struct setting_word *foreign; /* NCCL's methods that Lockstep lacks, and the nearest ones */
};

/* No stand-in is direct alone, because NCCL's serve more ranks than the direct algorithms do. */
/* clang-format off */
static const struct methods algorithms = {
    ALGORITHM_COUNT, algorithm_name,
    (const struct setting_word[]){
        {"Direct", DIRECT, false}, {"all", BIT(ALGORITHM_COUNT) - 1, false}, {0}},
    (const struct setting_word[]){
        {"NVLS", DIRECT | RING, false},          {"NVLSTree", TREE, false},
        {"CollNetDirect", DIRECT | TREE, false}, {"CollNetChain", TREE, false},
        {"CollNet", TREE, false},                {"PAT", TREE, false},
        {0}}};

static const struct methods protocols = {
    PROTOCOL_COUNT, protocol_name,
    (const struct setting_word[]){{"all", BIT(PROTOCOL_COUNT) - 1, false}, {0}},
    (const struct setting_word[]){{"LL128", BIT(PROTOCOL_LL), false}, {0}}};
/* clang-format on */

static const struct methods *methods_of(const struct setting *setting) {
  return setting->type == &setting_algorithms ? &algorithms : &protocols;
}

static uint32_t all_of(const struct methods *methods) {
  return BIT(methods->count) - 1;
}

/* Returns `count` if `name` is none of them. */
static unsigned find_name(const char *(*name_of)(unsigned), unsigned count, struct span name) {
  unsigned index = 0;
  while (index < count && !span_is(name, name_of(index))) index++;
  return index;
}

static void add_set(const struct methods *methods, uint32_t set, const char *separator,
                    struct text *text) {
  if (set == 0) text_add(text, "none");
  for (unsigned method = 0; method < methods->count; method++) {
    if (!(set & BIT(method))) continue;
    text_add(text, "%s%s", set & (BIT(method) - 1) ? separator : "", methods->name(method));
  }
}

/* Replaces any earlier remark, since the whole value is refused. */
static bool refuse(struct text *remark, struct span subject, const char *complaint) {
  *remark = text_begin(remark->buffer, remark->capacity);
  text_add(remark, "\"%.*s\" %s", SPAN_ARGUMENTS(subject), complaint);
  return false;
}

static void add_stand_in(const struct methods *methods, const struct setting_word *foreign,
                         struct text *remark) {
  text_add(remark, "%s%s and uses ", remark->length > 0 ? "; it has no " : "Lockstep has no ",
           foreign->name);
  add_set(methods, (uint32_t)foreign->value, " or ", remark);
  text_add(remark, " in its place");
}

static bool parse_list(const struct methods *methods, struct span list, uint32_t *set,
                       struct text *remark) {
  bool excludes = settings_list_excludes(&list);
  uint32_t named = 0;
  for (struct span name; settings_list_next(&list, &name);) {
    unsigned method = find_name(methods->name, methods->count, name);
    const struct setting_word *group = settings_find_word(methods->groups, name);
    const struct setting_word *foreign = settings_find_word(methods->foreign, name);
    if (method < methods->count) {
      named |= BIT(method);
    } else if (group) {
      named |= (uint32_t)group->value;
    } else if (!foreign) {
      return refuse(remark, name, "is unknown");
    } else if (!excludes) {
      named |= (uint32_t)foreign->value;
      add_stand_in(methods, foreign, remark);
    }
  }
  *set = excludes ? all_of(methods) & ~named : named;
  return true;
}

static bool parse_part(const struct methods *methods, struct span part, bool first,
                       uint32_t sets[COLLECTIVE_COUNT], struct text *remark) {
  if (span_contains(part, ':')) {
    struct span name = span_trim(span_split(&part, ':'));
    unsigned collective = find_name(collective_name, COLLECTIVE_COUNT, name);
    if (collective == COLLECTIVE_COUNT) return refuse(remark, name, "is not a collective");
    return parse_list(methods, part, &sets[collective], remark);
  }
  if (!first) return refuse(remark, part, "needs a collective, as it is not the first part");
  if (!parse_list(methods, part, &sets[0], remark)) return false;
  for (int collective = 1; collective < COLLECTIVE_COUNT; collective++) sets[collective] = sets[0];
  return true;
}

static bool parse(const struct setting *setting, const char *input, union setting_value *value,
                  struct text *remark) {
  const struct methods *methods = methods_of(setting);
  uint32_t *sets = value->methods;
  for (int collective = 0; collective < COLLECTIVE_COUNT; collective++) {
    sets[collective] = all_of(methods);
  }
  struct span rest = span_of(input);
  for (bool first = true; rest.length > 0; first = false) {
    struct span part = span_trim(span_split(&rest, ';'));
    if (part.length > 0 && !parse_part(methods, part, first, sets, remark)) return false;
  }
  for (unsigned collective = COLLECTIVE_COUNT; collective-- > 0;) {
    if (sets[collective] != 0) continue;
    refuse(remark, span_of(input), "leaves ");
    text_add(remark, "%s nothing to use", collective_name(collective));
    return false;
  }
  return true;
}

static void add_forms(const struct setting *setting, struct text *text) {
  const struct methods *methods = methods_of(setting);
  text_add(text, "list[;collective:list]..., where a list names ");
  add_set(methods, all_of(methods), ", ", text);
  text_add(text, ", ");
  settings_add_words(methods->groups, text);
  text_add(text, " or NCCL's ");
  for (const struct setting_word *word = methods->foreign; word->name; word++) {
    text_add(text, "%s%s (as ", word == methods->foreign ? "" : ", ", word->name);
    add_set(methods, (uint32_t)word->value, ",", text);
    text_add(text, ")");
  }
  text_add(text, "; a leading ^ excludes");
}

static void add_value(const struct setting *setting, const union setting_value *value,
                      struct text *text) {
  const struct methods *methods = methods_of(setting);
  const uint32_t *sets = value->methods;
  add_set(methods, sets[0], ",", text);
  for (unsigned collective = 1; collective < COLLECTIVE_COUNT; collective++) {
    if (sets[collective] == sets[0]) continue;
    text_add(text, ";%s:", collective_name(collective));
    add_set(methods, sets[collective], ",", text);
  }
}

const struct setting_type setting_algorithms = {sizeof(uint32_t[COLLECTIVE_COUNT]), parse,
                                                add_forms, add_value};
const struct setting_type setting_protocols = {sizeof(uint32_t[COLLECTIVE_COUNT]), parse, add_forms,
                                               add_value};
