/* The types of setting whose values are numbers: number, bound, size, duration and ports. */
#include <inttypes.h>
#include <string.h>

#include "base/clock.h"
#include "base/settings_words.h"

/* Each list ascends, and its advertised units are the ones that messages use. */
/* clang-format off */
static const struct setting_word no_units[] = {{"", 1, true}, {0}};

static const struct setting_word size_units[] = {
    {"", 1, true},           {"B", 1, false},     {"bytes", 1, true},
    {"KiB", 1 << 10, false}, {"K", 1 << 10, true}, {"KB", 1 << 10, true}, {"Ki", 1 << 10, true},
    {"MiB", 1 << 20, false}, {"M", 1 << 20, true}, {"MB", 1 << 20, true}, {"Mi", 1 << 20, true},
    {"GiB", 1 << 30, false}, {"G", 1 << 30, true}, {"GB", 1 << 30, true}, {"Gi", 1 << 30, true},
    {0}};

static const struct setting_word time_units[] = {
    {"ms", MILLISECOND, false},
    {"s", SECOND, false},      {"", SECOND, true},         {"sec", SECOND, true},
    {"m", 60 * SECOND, false}, {"min", 60 * SECOND, true},
    {"h", 3600 * SECOND, false},
    {0}};
/* clang-format on */

static int digit_value(char c, int base) {
  int value = base;
  if (c >= '0' && c <= '9') value = c - '0';
  if (c >= 'a' && c <= 'f') value = c - 'a' + 10;
  if (c >= 'A' && c <= 'F') value = c - 'A' + 10;
  return value < base ? value : -1;
}

/* Reads "12", "1.5" or "0x40" and a unit. Not strtod, whose decimal point follows the locale. */
static bool read_quantity(const char *input, const struct setting_word *units, double *quantity) {
  if (*input == '+') input++;
  int base = input[0] == '0' && (input[1] == 'x' || input[1] == 'X') ? 16 : 10;
  if (base == 16) input += 2;

  double digits = 0;
  double divisor = 1;
  bool any = false;
  for (bool fraction = false;; input++) {
    if (*input == '.' && !fraction) {
      fraction = true;
      continue;
    }
    int digit = digit_value(*input, base);
    if (digit < 0) break;
    digits = digits * base + digit;
    if (fraction) divisor *= base;
    any = true;
  }
  const struct setting_word *unit = settings_find_word(units, span_trim(span_of(input)));
  if (!any || !unit) return false;
  *quantity = digits * (double)unit->value / divisor;
  return true;
}

/* In the largest unit that leaves a whole number. */
static void add_quantity(int64_t quantity, const struct setting_word *units, struct text *text) {
  const struct setting_word *best = NULL;
  for (; units->name; units++) {
    if (!units->synonym && quantity % units->value == 0 && (!best || quantity > 0)) best = units;
  }
  if (best) text_add(text, "%" PRId64 " %s", quantity / best->value, best->name);
}

static bool parse_measure(const struct setting *setting, const char *input,
                          const struct setting_word *units, int64_t *number, struct text *remark) {
  const struct setting_word *word = settings_find_word(setting->words, span_of(input));
  if (word) {
    *number = word->value;
    return true;
  }
  double quantity;
  if (!read_quantity(input, units, &quantity)) return false;
  if (quantity < (double)setting->low || quantity > (double)setting->high) {
    text_add(remark, "it is out of range");
    return false;
  }
  *number = (int64_t)quantity;
  return true;
}

static void add_measure_forms(const struct setting *setting, const struct setting_word *units,
                              const char *examples, struct text *text) {
  add_quantity(setting->low, units, text);
  text_add(text, " to ");
  add_quantity(setting->high, units, text);
  text_add(text, ", written like %s", examples);
  if (!setting->words) return;
  text_add(text, "; ");
  settings_add_words(setting->words, text);
}

static bool parse_size(const struct setting *setting, const char *input, union setting_value *value,
                       struct text *remark) {
  return parse_measure(setting, input, size_units, &value->number, remark);
}

static void add_size_forms(const struct setting *setting, struct text *text) {
  add_measure_forms(setting, size_units, "65536, 0x10000, 512k or 4MiB", text);
}

static void add_size(const struct setting *, const union setting_value *value, struct text *text) {
  if (value->number == 0) {
    text_add(text, "auto");
  } else {
    text_add(text, "%" PRId64 " bytes", value->number);
  }
}

static bool parse_duration(const struct setting *setting, const char *input,
                           union setting_value *value, struct text *remark) {
  return parse_measure(setting, input, time_units, &value->number, remark);
}

static void add_duration_forms(const struct setting *setting, struct text *text) {
  add_measure_forms(setting, time_units, "30 (seconds), 1.5s, 500ms or 10m", text);
}

bool settings_read_count(const char *input, int64_t most, int64_t *count) {
  double quantity;
  if (strchr(input, '.') || !read_quantity(input, no_units, &quantity)) return false;
  *count = quantity > (double)most ? most : (int64_t)quantity;
  return true;
}

static bool parse_number(const struct setting *setting, const char *input,
                         union setting_value *value, struct text *remark) {
  const struct setting_word *word = settings_find_word(setting->words, span_of(input));
  if (word) {
    value->number = word->value;
    return true;
  }
  if (!settings_read_count(input, setting->high + !setting->saturates, &value->number))
    return false;
  if (value->number >= setting->low && value->number <= setting->high) return true;
  text_add(remark, "it is out of range");
  return false;
}

static void add_number_forms(const struct setting *setting, struct text *text) {
  text_add(text, "%" PRId64 " to %" PRId64, setting->low, setting->high);
  if (setting->saturates) text_add(text, "; more means %" PRId64, setting->high);
  if (!setting->words) return;
  text_add(text, "; ");
  settings_add_words(setting->words, text);
}

/* Zero asks for no bound, which is the end of the range that any other value would beat. */
static bool parse_bound(const struct setting *setting, const char *input,
                        union setting_value *value, struct text *) {
  if (!settings_read_count(input, setting->high, &value->number)) return false;
  if (value->number == 0) {
    value->number = setting->merge == MERGE_LARGEST ? setting->low : setting->high;
  }
  return true;
}

static void add_bound_forms(const struct setting *setting, struct text *text) {
  text_add(text, "%" PRId64 " to %" PRId64 "; more means %" PRId64 ", and 0 sets no bound",
           setting->low, setting->high, setting->high);
}

static void add_bound(const struct setting *, const union setting_value *value, struct text *text) {
  text_add(text, "%" PRId64, value->number);
}

static bool read_port(struct span span, uint16_t *port) {
  char digits[SETTING_TEXT_BYTES];
  int64_t number;
  span = span_trim(span);
  text_copy_name(digits, sizeof digits, span.start, span.length);
  if (!settings_read_count(digits, INT32_MAX, &number) || number < 1 || number > UINT16_MAX)
    return false;
  *port = (uint16_t)number;
  return true;
}

static bool parse_ports(const struct setting *, const char *input, union setting_value *value,
                        struct text *) {
  struct span rest = span_of(input);
  struct port_range *ports = &value->ports;
  *ports = (struct port_range){0};
  if (span_is(rest, "any")) return true;
  return read_port(span_split(&rest, '-'), &ports->first) && read_port(rest, &ports->last) &&
         ports->first <= ports->last;
}

static void add_ports_forms(const struct setting *, struct text *text) {
  text_add(text, "a range within 1-65535, written like 20000-20099; any");
}

const struct setting_type setting_ports = {sizeof(struct port_range), parse_ports, add_ports_forms,
                                           NULL};
const struct setting_type setting_number = {sizeof(int64_t), parse_number, add_number_forms, NULL};
const struct setting_type setting_bound = {sizeof(int64_t), parse_bound, add_bound_forms,
                                           add_bound};
const struct setting_type setting_size = {sizeof(int64_t), parse_size, add_size_forms, add_size};
const struct setting_type setting_duration = {sizeof(int64_t), parse_duration, add_duration_forms,
                                              NULL};
