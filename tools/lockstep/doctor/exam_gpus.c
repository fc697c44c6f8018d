/* The CUDA driver and its GPUs. */
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "doctor/exam.h"
#include "doctor/trial.h"
#include "os/gpu.h"

static void report_none(struct exam *exam) {
  const char *visible = LOCKSTEP_CUDA ? getenv("CUDA_VISIBLE_DEVICES") : NULL;
  const char *cause =
      LOCKSTEP_CUDA ? "there is no CUDA driver or no GPU" : "this build has no CUDA";
  if (visible) cause = "none is visible with CUDA_VISIBLE_DEVICES=";
  bool is_demanded = exam->settings.device == DEVICE_GPU;
  findings_add(exam->findings, is_demanded ? LEVEL_PROBLEM : LEVEL_NOTE, "gpu",
               is_demanded ? "Unset LOCKSTEP_DEVICE, or give the job a GPU." : NULL, "%s%s, so %s",
               cause, visible ? visible : "",
               is_demanded ? "LOCKSTEP_DEVICE=gpu fails init" : "ranks run on host memory");
}

static void report_driver(struct exam *exam, int version) {
  char driver[192];
  struct exam_line module = exam_read(exam->root, "sys/module/nvidia", "version");
  snprintf(driver, sizeof driver, "%s%sfor CUDA %d.%d", module.text, *module.text ? ", " : "",
           CUDA_RELEASE(version));
  findings_add(exam->findings, LEVEL_OK, "driver", NULL, "%s", driver);
  exam_add_trait(exam, "The CUDA driver", driver, NULL, false);
}

/* One that is too old or may not compute fails its transfer, with the library's own words. */
static void report_gpu(struct exam *exam, size_t number, const json_t *gpu) {
  int architecture = (int)json_number_at(gpu, "architecture");
  bool is_exclusive = json_is_true(json_object_get(gpu, "is_exclusive"));
  findings_add(
      exam->findings, is_exclusive ? LEVEL_NOTE : LEVEL_OK, "gpu", NULL,
      "%zu: %s at %s, compute capability %d.%d%s", number, json_text_at(gpu, "name"),
      json_text_at(gpu, "bus_id"), architecture / 10, architecture % 10,
      is_exclusive ? ". It takes one process at a time, so its test fails while a job runs" : "");
}

static void add_trait(struct exam *exam) {
  char buffer[192];
  struct text text = text_begin(buffer, sizeof buffer);
  size_t count = json_array_size(exam->gpus);
  count ? text_add(&text, "%zu of %s", count, json_text_at(json_array_get(exam->gpus, 0), "name"))
        : text_add(&text, "none");
  exam_add_trait(exam, "The set of GPUs", buffer, NULL, false);
}

static void survey(struct exam *exam) {
  /* Without persistence mode, the driver takes seconds to start each GPU. */
  struct trial trial = {.kind = TRIAL_SURVEY, .timeout = 4 * exam->timeout};
  trial_start(&trial);
  json_t *outcome = trial_finish(&trial);
  json_array_extend(exam->gpus, json_object_get(outcome, "gpus"));
  if (json_object_get(outcome, "error")) {
    findings_add(exam->findings, LEVEL_PROBLEM, "driver",
                 "See what `nvidia-smi` and `dmesg | grep -i -e xid -e nvrm` say. An upgraded "
                 "driver needs a reboot, "
                 "and NVSwitch needs nvidia-fabricmanager.",
                 "asking it for its GPUs failed: %s", json_text_at(outcome, "error"));
  } else if (json_array_size(exam->gpus) == 0) {
    report_none(exam);
  } else {
    report_driver(exam, (int)json_number_at(outcome, "driver"));
  }
  json_decref(outcome);
}

void exam_gpus(struct exam *exam) {
  if (exam->settings.device == DEVICE_HOST) {
    findings_add(exam->findings, LEVEL_NOTE, "gpu", NULL,
                 "not checked: LOCKSTEP_DEVICE keeps ranks on host memory");
  } else {
    survey(exam);
  }
  FOR_EACH_ITEM (gpu, exam->gpus) report_gpu(exam, gpu_index, gpu);
  add_trait(exam);
}
