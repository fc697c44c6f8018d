#include "plot.h"

#include <errno.h>
#include <string.h>
#include <strings.h>

#include "command.h"
#include "plot_data.h"
#include "size.h"

enum { MARGIN = 20, HEADER_HEIGHT = 92, HEADING_HEIGHT = 26 };

enum plot_format plot_format_of(const char *path) {
  const char *ending = strrchr(path, '.');
  if (!ending) return PLOT_UNKNOWN;
  if (strcasecmp(ending, ".svg") == 0) return PLOT_SVG;
  return strcasecmp(ending, ".html") == 0 || strcasecmp(ending, ".htm") == 0 ? PLOT_HTML
                                                                             : PLOT_UNKNOWN;
}

static void write_case(FILE *file, const struct section *section) {
  chart_write_text(file, section->type);
  if (strcmp(section->op, "none") == 0) return;
  fputc(' ', file);
  chart_write_text(file, section->op);
}

static void write_header(FILE *file, const struct plot *plot) {
  fprintf(file, "<text x='%d' y='32' font-size='19' font-weight='bold'>", MARGIN);
  chart_write_text(file, plot->title);
  if (plot->section_count == 1) {
    fputs(", ", file);
    write_case(file, plot->sections);
  }
  fprintf(file, "</text>\n<text x='%d' y='53' font-size='13' fill='#555'>", MARGIN);
  chart_write_text(file, plot->subtitle);
  fprintf(file, "</text>\n");
  for (int i = 0, left = MARGIN; i < plot->curve_count; i++) {
    left += chart_draw_key(file, left, 79, &plot->sections->curves[i]);
  }
}

static void write_svg(FILE *file, const struct plot *plot) {
  int heading = plot->section_count > 1 ? HEADING_HEIGHT : 0;
  int width = 2 * CHART_WIDTH,
      height = HEADER_HEIGHT + plot->section_count * (heading + CHART_HEIGHT);
  fprintf(file,
          "<svg xmlns='http://www.w3.org/2000/svg' role='img' width='%d' height='%d' viewBox='0 0 "
          "%d %d' "
          "font-family='Helvetica, Arial, sans-serif' font-size='12' fill='#222'>\n<title>",
          width, height, width, height);
  chart_write_text(file, plot->title);
  fprintf(file, "</title>\n<rect width='100%%' height='100%%' fill='#fff'/>\n");
  write_header(file, plot);
  for (int i = 0; i < plot->section_count; i++) {
    const struct section *section = &plot->sections[i];
    int top = HEADER_HEIGHT + i * (heading + CHART_HEIGHT) + heading;
    if (heading) {
      fprintf(file, "<text x='%d' y='%d' font-size='16' font-weight='bold'>", MARGIN, top - 4);
      write_case(file, section);
      fprintf(file, "</text>\n");
    }
    chart_draw(file, 0, top, QUANTITY_TIME, section->curves, plot->curve_count);
    chart_draw(file, CHART_WIDTH, top, QUANTITY_BANDWIDTH, section->curves, plot->curve_count);
  }
  fprintf(file, "</svg>\n");
}

static void write_table(FILE *file, const struct section *section, int curve_count) {
  fprintf(file, "<table>\n<tr><th>");
  write_case(file, section);
  for (int i = 0; i < curve_count; i++) {
    fprintf(file, "<th colspan='2'>");
    chart_write_text(file, section->curves[i].name);
  }
  fprintf(file, "\n<tr><th>Size");
  for (int i = 0; i < curve_count; i++) fprintf(file, "<th>µs<th>bus GB/s");
  for (size_t row = 0; row < section->curves->count; row++) {
    fprintf(file, "\n<tr><td>%s", size_in_words(section->curves->points[row].bytes).text);
    for (int i = 0; i < curve_count; i++) {
      const struct point *point = &section->curves[i].points[row];
      fprintf(file, "<td>%s%.2f<td>%.2f", point->is_wrong ? "<b>wrong</b> " : "",
              point->values[QUANTITY_TIME], point->values[QUANTITY_BANDWIDTH]);
    }
  }
  fprintf(file, "\n</table>\n");
}

static void write_html(FILE *file, const struct plot *plot) {
  fprintf(file,
          "<!DOCTYPE html>\n<html lang='en'>\n<meta charset='utf-8'>\n"
          "<meta name='viewport' content='width=device-width'>\n<title>");
  chart_write_text(file, plot->title);
  fprintf(
      file,
      "</title>\n<style>\n"
      "body { font: 14px Helvetica, Arial, sans-serif; color: #222; background: #fff;\n"
      "       max-width: 1040px; margin: 1em auto }\n"
      "svg { max-width: 100%%; height: auto }\n"
      "table { border-collapse: collapse; margin: 1em 20px; font-variant-numeric: tabular-nums }\n"
      "th, td { text-align: right; padding: 3px 14px; border-bottom: 1px solid #ddd }\n"
      "b { color: #e00000 }\n</style>\n");
  write_svg(file, plot);
  for (int i = 0; i < plot->section_count; i++)
    write_table(file, &plot->sections[i], plot->curve_count);
  fprintf(file, "</html>\n");
}

void plot_write(const char *path, json_t *results) {
  struct plot *plot = plot_read(results);
  FILE *file = fopen(path, "we");
  if (file) plot_format_of(path) == PLOT_HTML ? write_html(file, plot) : write_svg(file, plot);
  if (!file || ferror(file) || fclose(file) != 0) {
    command_fail(EXIT_UNABLE, "cannot write %s: %s", path, strerror(errno));
  }
  plot_free(plot);
}
