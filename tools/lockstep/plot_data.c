#include "plot_data.h"

#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "bench/measure.h"
#include "command.h"

static const char *const keys[MOST_CURVES] = {"out_of_place", "in_place", "vs_out_of_place",
                                              "vs_in_place"};

struct sample {
  const char *type, *op;
  struct point point;
};

[[noreturn]] static void refuse(const char *why) {
  command_fail(EXIT_UNABLE, "cannot plot these results: %s", why);
}

static struct sample read_sample(json_t *row, const char *key) {
  struct sample sample = {0};
  double *values = sample.point.values;
  json_t *wrong;
  json_error_t error;
  if (json_unpack_ex(row, &error, 0, "{sF ss ss s{sF sF so}}", "size", &sample.point.bytes, "type",
                     &sample.type, "redop", &sample.op, key, "time", &values[QUANTITY_TIME],
                     "busbw", &values[QUANTITY_BANDWIDTH], "wrong", &wrong) != 0) {
    refuse(error.text);
  }
  sample.point.is_wrong = json_number_value(wrong) > 0;
  return sample;
}

static int compare_sizes(const void *one, const void *other) {
  double a = ((const struct point *)one)->bytes, b = ((const struct point *)other)->bytes;
  return (a > b) - (a < b);
}

/* Several sweeps, and sizes that round alike, give several rows of one size. */
static void take_medians(struct curve *curve) {
  qsort(curve->points, curve->count, sizeof *curve->points, compare_sizes);
  double *values = command_allocate(curve->count, sizeof *values);
  size_t kept = 0;
  for (size_t first = 0, end = 0; first < curve->count; first = end) {
    struct point merged = curve->points[first];
    for (; end < curve->count && curve->points[end].bytes == merged.bytes; end++) {
      merged.is_wrong |= curve->points[end].is_wrong;
    }
    for (int quantity = 0; quantity < QUANTITY_COUNT; quantity++) {
      for (size_t i = first; i < end; i++) values[i - first] = curve->points[i].values[quantity];
      merged.values[quantity] = measure_median(values, (int)(end - first));
    }
    curve->points[kept++] = merged;
  }
  curve->count = kept;
  free(values);
}

static struct section *section_for(struct plot *plot, const struct sample *sample, size_t rows) {
  struct section *section = plot->sections;
  for (; section < plot->sections + plot->section_count; section++) {
    if (strcmp(section->type, sample->type) == 0 && strcmp(section->op, sample->op) == 0)
      return section;
  }
  if (plot->section_count++ == MOST_SECTIONS) refuse("they have too many types and operators");
  *section = (struct section){.type = sample->type, .op = sample->op};
  for (int i = 0; i < plot->curve_count; i++) {
    section->curves[i] = (struct curve){.name = plot->names[i],
                                        .colour = i < 2 ? "#0072b2" : "#d55e00",
                                        .is_dashed = i % 2,
                                        .points = command_allocate(rows, sizeof(struct point))};
  }
  return section;
}

static bool fits_the_axes(const struct point *point) {
  return point->bytes >= 1 && point->values[QUANTITY_TIME] > 0 &&
         point->values[QUANTITY_BANDWIDTH] >= 0;
}

static void read_rows(struct plot *plot, json_t *rows) {
  for (size_t row = 0; row < json_array_size(rows); row++) {
    struct sample samples[MOST_CURVES] = {read_sample(json_array_get(rows, row), keys[0])};
    bool fits = fits_the_axes(&samples[0].point);
    for (int i = 1; i < plot->curve_count; i++) {
      samples[i] = read_sample(json_array_get(rows, row), keys[i]);
      fits &= fits_the_axes(&samples[i].point);
    }
    if (!fits) continue;
    struct curve *curves = section_for(plot, samples, json_array_size(rows))->curves;
    for (int i = 0; i < plot->curve_count; i++)
      curves[i].points[curves[i].count++] = samples[i].point;
  }
  if (plot->section_count == 0) refuse("no call had any data");
  for (int section = 0; section < plot->section_count; section++) {
    for (int i = 0; i < plot->curve_count; i++) take_medians(&plot->sections[section].curves[i]);
  }
}

static void name_curves(struct plot *plot, json_t *results) {
  const char *label = json_string_value(json_object_get(results, "vs_label"));
  const char *path = json_string_value(json_object_get(results, "vs"));
  json_t *version = json_object_get(results, "vs_version");
  int number = (int)json_integer_value(version);
  const char *file = !path ? "Other library" : strrchr(path, '/') ? strrchr(path, '/') + 1 : path;
  char other[LABEL_BYTES];
  struct text text = text_begin(other, sizeof other);
  text_add(&text, "%s", label ? label : file);
  if (!label) text_add(&text, " (%d.%d.%d)", number / 10000, number / 100 % 100, number % 100);
  plot->curve_count = version ? MOST_CURVES : 2;
  for (int i = 0; i < plot->curve_count; i++) {
    snprintf(plot->names[i], sizeof plot->names[i], "%s%s", i < 2 ? "Lockstep" : other,
             i % 2 ? ", in place" : "");
  }
}

struct plot *plot_read(json_t *results) {
  struct plot *plot = command_allocate(1, sizeof *plot);
  const char *collective, *device;
  int ranks, gpus, is_graph, passed;
  json_t *rows;
  json_error_t error;
  if (json_unpack_ex(results, &error, 0, "{ss si si ss sb sb so}", "collective", &collective,
                     "ranks", &ranks, "gpus", &gpus, "device", &device, "graph", &is_graph,
                     "passed", &passed, "results", &rows) != 0) {
    refuse(error.text);
  }
  name_curves(plot, results);
  read_rows(plot, rows);
  snprintf(plot->title, sizeof plot->title, "%s, %d rank%s", collective, ranks,
           ranks == 1 ? "" : "s");
  struct text text = text_begin(plot->subtitle, sizeof plot->subtitle);
  gpus ? text_add(&text, "%d × %s", gpus, device) : text_add(&text, "Host memory");
  if (gpus && gpus < ranks) text_add(&text, ", shared by the ranks");
  if (is_graph) text_add(&text, "; graph replay");
  if (!passed) text_add(&text, ". THE RUN FAILED; red dots mark wrong results");
  return plot;
}

void plot_free(struct plot *plot) {
  for (int section = 0; section < plot->section_count; section++) {
    for (int i = 0; i < plot->curve_count; i++) free(plot->sections[section].curves[i].points);
  }
  free(plot);
}
