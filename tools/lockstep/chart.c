#include "chart.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "command.h"
#include "size.h"
#include "terminal.h"

/* The frame within a chart's area. */
enum { LEFT = 64, RIGHT = CHART_WIDTH - 28, TOP = 30, BOTTOM = CHART_HEIGHT - 50 };
enum { MOST_SIZE_TICKS = 7, MOST_MARKED_POINTS = 64 };

/* In the units of the scale: powers of 2 for sizes, powers of 10 for time, and GB/s. */
struct axis {
  double low, high, step;
};

struct chart {
  FILE *file;
  enum quantity quantity;
  struct axis x, y;
};

void chart_write_text(FILE *file, const char *text) {
  char *clean = command_format("%s", text);
  terminal_clean(clean);
  for (const char *c = clean; *c; c++)
    strchr("<>&\"'", *c) ? fprintf(file, "&#%d;", *c) : fputc(*c, file);
  free(clean);
}

static double scaled(enum quantity quantity, const struct point *point) {
  return quantity == QUANTITY_TIME ? log10(point->values[quantity]) : point->values[quantity];
}

/* 1, 2 or 5 times a power of ten, which gives at most six steps. */
static double round_step(double span) {
  double power = pow(10, floor(log10(span / 6)));
  double steps = span / power;
  return power * (steps <= 6 ? 1 : steps <= 12 ? 2 : steps <= 30 ? 5 : 10);
}

static void fit_axes(struct chart *chart, const struct curve *curves, int count) {
  struct axis x = {INFINITY, -INFINITY, 1}, y = x;
  for (const struct curve *curve = curves; curve < curves + count; curve++) {
    for (const struct point *point = curve->points; point < curve->points + curve->count; point++) {
      x.low = fmin(x.low, floor(log2(point->bytes)));
      x.high = fmax(x.high, ceil(log2(point->bytes)));
      y.low = fmin(y.low, scaled(chart->quantity, point));
      y.high = fmax(y.high, scaled(chart->quantity, point));
    }
  }
  if (x.low == x.high) x = (struct axis){fmax(x.low - 1, 0), x.high + 1, 1};
  x.step = ceil((x.high - x.low) / MOST_SIZE_TICKS);
  if (x.step == 4) x.step = 5; /* which meets 1 KiB and 1 MiB */
  if (chart->quantity == QUANTITY_BANDWIDTH)
    y = (struct axis){0, y.high, round_step(y.high > 0 ? y.high : 1)};
  y.low = floor(y.low);
  y.high = fmax(ceil(y.high / y.step) * y.step, y.low + y.step);
  chart->x = x;
  chart->y = y;
}

static double x_of(const struct chart *chart, double power) {
  return LEFT + (power - chart->x.low) / (chart->x.high - chart->x.low) * (RIGHT - LEFT);
}

static double y_of(const struct chart *chart, double value) {
  return BOTTOM - (value - chart->y.low) / (chart->y.high - chart->y.low) * (BOTTOM - TOP);
}

static void draw_level(const struct chart *chart, double value, const char *colour) {
  fprintf(chart->file, "<path d='M%d %.1fH%d' stroke='%s'/>\n", LEFT, y_of(chart, value), RIGHT,
          colour);
}

static void write_time(FILE *file, double microseconds) {
  const char *unit = microseconds < 999.5 ? "µs" : microseconds < 999500 ? "ms" : "s";
  double divisor = microseconds < 999.5 ? 1 : microseconds < 999500 ? 1e3 : 1e6;
  fprintf(file, "%.3g %s", microseconds / divisor, unit);
}

static void draw_levels(const struct chart *chart) {
  bool is_time = chart->quantity == QUANTITY_TIME;
  long steps = lround((chart->y.high - chart->y.low) / chart->y.step);
  for (long i = 0; i <= steps; i++) {
    double value = chart->y.low + (double)i * chart->y.step;
    if (is_time && i < steps) {
      draw_level(chart, value + log10(2), "#f1f1f1");
      draw_level(chart, value + log10(5), "#f1f1f1");
    }
    draw_level(chart, value, i ? "#dcdcdc" : "#777");
    fprintf(chart->file, "<text x='%d' y='%.1f' text-anchor='end'>", LEFT - 8,
            y_of(chart, value) + 4);
    is_time ? write_time(chart->file, pow(10, value)) : (void)fprintf(chart->file, "%g", value);
    fprintf(chart->file, "</text>\n");
  }
}

static void draw_sizes(const struct chart *chart) {
  int step = (int)chart->x.step;
  for (int power = (int)chart->x.low; power <= (int)chart->x.high; power++) {
    double x = x_of(chart, power);
    fprintf(chart->file, "<path d='M%.1f %dv%d' stroke='#777'/>\n", x, BOTTOM,
            power % step ? 3 : 6);
    if (power % step) continue;
    fprintf(chart->file, "<path d='M%.1f %dV%d' stroke='#e8e8e8'/>\n", x, TOP, BOTTOM);
    fprintf(chart->file, "<text x='%.1f' y='%d' text-anchor='middle'>%s</text>\n", x, BOTTOM + 20,
            size_in_words(exp2(power)).text);
  }
  fprintf(chart->file, "<text x='%d' y='%d' text-anchor='middle'>Size</text>\n", (LEFT + RIGHT) / 2,
          BOTTOM + 40);
}

static void write_stroke(FILE *file, const struct curve *curve) {
  fprintf(file, " fill='none' stroke='%s' stroke-linejoin='round' %s/>\n", curve->colour,
          curve->is_dashed ? "stroke-width='1.2' stroke-dasharray='4 3'" : "stroke-width='2.2'");
}

static void draw_point(const struct chart *chart, const struct curve *curve,
                       const struct point *point) {
  double radius = point->is_wrong ? 6 : curve->is_dashed ? 1.5 : 3;
  fprintf(chart->file, "<circle cx='%.1f' cy='%.1f' r='%g' fill='%s'><title>",
          x_of(chart, log2(point->bytes)), y_of(chart, scaled(chart->quantity, point)), radius,
          point->is_wrong ? "#e00000" : curve->colour);
  chart_write_text(chart->file, curve->name);
  fprintf(chart->file, ": %s in ", size_in_words(point->bytes).text);
  write_time(chart->file, point->values[QUANTITY_TIME]);
  fprintf(chart->file, ", %.4g GB/s%s</title></circle>\n", point->values[QUANTITY_BANDWIDTH],
          point->is_wrong ? ", wrong results" : "");
}

static void draw_curve(const struct chart *chart, const struct curve *curve) {
  fprintf(chart->file, "<polyline points='");
  for (const struct point *point = curve->points; point < curve->points + curve->count; point++) {
    fprintf(chart->file, "%.1f,%.1f ", x_of(chart, log2(point->bytes)),
            y_of(chart, scaled(chart->quantity, point)));
  }
  fputc('\'', chart->file);
  write_stroke(chart->file, curve);
  for (const struct point *point = curve->points; point < curve->points + curve->count; point++) {
    if (point->is_wrong || curve->count <= MOST_MARKED_POINTS) draw_point(chart, curve, point);
  }
}

void chart_draw(FILE *file, int left, int top, enum quantity quantity, const struct curve *curves,
                int count) {
  struct chart chart = {.file = file, .quantity = quantity};
  fit_axes(&chart, curves, count);
  fprintf(file, "<g transform='translate(%d %d)'>\n", left, top);
  fprintf(file, "<text x='%d' y='%d' font-size='13' font-weight='bold'>%s</text>\n", LEFT, TOP - 12,
          quantity == QUANTITY_TIME ? "Time of a call (lower is better)"
                                    : "Bus bandwidth in GB/s (higher is better)");
  draw_sizes(&chart);
  draw_levels(&chart);
  for (int i = count - 1; i >= 0; i--) draw_curve(&chart, &curves[i]);
  fprintf(file, "</g>\n");
}

int chart_draw_key(FILE *file, int left, int top, const struct curve *curve) {
  fprintf(file, "<path d='M%d %dh26'", left, top - 4);
  write_stroke(file, curve);
  fprintf(file, "<text x='%d' y='%d'>", left + 32, top);
  chart_write_text(file, curve->name);
  fprintf(file, "</text>\n");
  return 52 + 7 * (int)strlen(curve->name);
}
