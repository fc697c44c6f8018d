#include "doctor/exam.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "command.h"

void exam_add_trait(struct exam *exam, const char *name, const char *meaning, const char *shown,
                    bool must_agree) {
  json_object_set_new(exam->traits, name,
                      json_pack("{so so sb}", "meaning", json_text(meaning), "shown",
                                json_text(shown ? shown : meaning), "must_agree", must_agree));
}

struct exam_line exam_read(const char *root, const char *folder, const char *name) {
  struct exam_line line = {""};
  char *path = command_format("%s/%s/%s", root, folder, name);
  FILE *file = fopen(path, "re");
  free(path);
  if (!file) return line;
  if (!fgets(line.text, sizeof line.text, file)) line.text[0] = '\0';
  line.text[strcspn(line.text, "\n")] = '\0';
  fclose(file);
  return line;
}
