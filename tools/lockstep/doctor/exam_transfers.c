/* Real transfers within the host: on host memory, within each GPU, and between every two. */
#include <stdlib.h>
#include <string.h>

#include "base/span.h"
#include "base/text.h"
#include "command.h"
#include "doctor/exam.h"
#include "doctor/links.h"
#include "doctor/trial.h"
#include "transport/p2p.h"

/* Returns whether it worked. Takes over `outcome`. */
static bool report_lone(struct exam *exam, const char *where, json_t *outcome) {
  bool works = !json_object_get(outcome, "error");
  if (works) {
    findings_add(exam->findings, LEVEL_OK, "transfer", NULL,
                 "two ranks on %s, via %s: %.1f us, %.3g GB/s", where, json_text_at(outcome, "via"),
                 json_number_at(outcome, "latency_us"), json_number_at(outcome, "bandwidth_gb_s"));
  } else {
    findings_add(
        exam->findings, LEVEL_PROBLEM, "transfer",
        "Repair what this names; docs/troubleshooting.md explains each message. For the whole log: "
        "`NCCL_DEBUG=INFO lockstep bench`.",
        "two ranks on %s failed: %s", where, json_text_at(outcome, "error"));
  }
  json_decref(outcome);
  return works;
}

/* The name by which a child gets this process's GPU of that number. */
static void add_gpu(struct text *text, size_t number) {
  const char *visible = getenv("CUDA_VISIBLE_DEVICES");
  if (!visible) {
    text_add(text, "%zu", number);
    return;
  }
  struct span rest = span_of(visible), name = span_split(&rest, ',');
  while (number-- > 0) name = span_split(&rest, ',');
  text_add(text, "%.*s", SPAN_ARGUMENTS(span_trim(name)));
}

static void start_on_gpus(struct trial *trial, const struct exam *exam, size_t a, size_t b) {
  char variable[256];
  struct text text = text_begin(variable, sizeof variable);
  text_add(&text, "CUDA_VISIBLE_DEVICES=");
  add_gpu(&text, a);
  if (b != a) {
    text_add(&text, ",");
    add_gpu(&text, b);
  }
  *trial = (struct trial){.kind = TRIAL_BOTH_RANKS,
                          .on_gpu = true,
                          .timeout = exam->timeout,
                          .variables = {variable, "NCCL_NET="}};
  trial_start(trial);
  trial->variables[0] = NULL;
}

static json_t *try_links(void *context, const json_t *links) {
  const struct exam *exam = context;
  struct trial *trials = command_allocate(json_array_size(links), sizeof *trials);
  FOR_EACH_ITEM (link, links)
    start_on_gpus(&trials[link_index], exam, links_end(link, "a"), links_end(link, "b"));
  json_t *outcomes = json_array();
  FOR_EACH_ITEM (link, links) {
    json_t *outcome = trial_finish(&trials[link_index]);
    const json_t *nvlinks =
        json_object_get(json_array_get(exam->gpus, links_end(link, "a")), "nvlinks");
    bool has_nvlink = json_is_true(json_array_get(nvlinks, links_end(link, "b")));
    json_object_set_new(outcome, "medium", json_string(has_nvlink ? "NVLink" : "PCIe"));
    json_array_append_new(outcomes, outcome);
  }
  free(trials);
  return outcomes;
}

/* Returns whether all work. It also fills the driver's cache of compiled kernels. */
static bool try_each_gpu(struct exam *exam) {
  size_t count = json_array_size(exam->gpus);
  struct trial *trials = command_allocate(count, sizeof *trials);
  for (size_t gpu = 0; gpu < count; gpu++) start_on_gpus(&trials[gpu], exam, gpu, gpu);
  bool all_work = true;
  for (size_t gpu = 0; gpu < count; gpu++) {
    char name[32];
    snprintf(name, sizeof name, "GPU %zu", gpu);
    all_work &= report_lone(exam, name, trial_finish(&trials[gpu]));
  }
  free(trials);
  return all_work;
}

static void report_detours(struct exam *exam, const json_t *matrix) {
  char buffer[512];
  struct text pairs = text_begin(buffer, sizeof buffer);
  FOR_EACH_ITEM (link, json_object_get(matrix, "links")) {
    const char *via = json_text_at(link, "via");
    if (*via && strcmp(via, P2P_NAME) != 0)
      text_add(&pairs, " %zu-%zu", links_end(link, "a"), links_end(link, "b"));
  }
  if (pairs.length == 0) return;
  findings_add(exam->findings, LEVEL_WARNING, "p2p",
               "Unset NCCL_P2P_DISABLE and NCCL_P2P_LEVEL. `nvidia-smi topo -p2p w` shows what the "
               "driver allows; GeForce cards have no P2P.",
               "these pairs of GPUs have none, and go through host memory:%s", buffer);
}

static void try_pairs(struct exam *exam) {
  json_t *members = json_array();
  for (size_t gpu = 0; gpu < json_array_size(exam->gpus); gpu++)
    json_array_append_new(members, json_sprintf("GPU %zu", gpu));
  json_t *matrix = links_measure("GPU traffic", members, (struct links_tester){try_links, exam});
  links_judge(matrix, exam->findings, "p2p",
              "See `nvidia-smi topo -m` and `nvidia-smi nvlink -s`. Over PCIe, GPUs on different "
              "sockets are slower by nature, and ACS slows any.");
  report_detours(exam, matrix);
  json_array_append_new(exam->matrices, matrix);
}

void exam_transfers(struct exam *exam) {
  if (!exam->can_transfer) return;
  struct trial trial = {
      .kind = TRIAL_BOTH_RANKS, .timeout = exam->timeout, .variables = {"NCCL_NET="}};
  trial_start(&trial);
  exam->can_transfer = report_lone(exam, "host memory", trial_finish(&trial));
  if (!exam->can_transfer) return;
  exam->gpus_work = json_array_size(exam->gpus) > 0 && try_each_gpu(exam);
  if (json_array_size(exam->gpus) > 1) try_pairs(exam);
}
