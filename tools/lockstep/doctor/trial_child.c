/* `lockstep trial KIND DEVICE`, which only trial_start runs. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "bench/fail.h"
#include "bench/run.h"
#include "command.h"
#include "commands.h"
#include "doctor/trial.h"

#if LOCKSTEP_CUDA
#include "os/cuda.h"
#include "os/gpu.h"

static ncclResult_t describe_gpu(json_t *gpus, int device, int count) {
  char name[128] = "", bus_id[GPU_BUS_ID_BYTES] = "";
  int major = 0, minor = 0, mode = 0;
  CUDA_TRY(cuDeviceGetName, name, sizeof name, device);
  cuda.cuDeviceGetPCIBusId(bus_id, sizeof bus_id, device);
  CUDA_TRY(cuDeviceGetAttribute, &major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device);
  CUDA_TRY(cuDeviceGetAttribute, &minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device);
  CUDA_TRY(cuDeviceGetAttribute, &mode, CU_DEVICE_ATTRIBUTE_COMPUTE_MODE, device);
  json_t *nvlinks = json_array();
  for (int other = 0; other < count; other++) {
    json_array_append_new(nvlinks, json_boolean(other != device && gpu_has_nvlink(device, other)));
  }
  json_array_append_new(
      gpus, json_pack("{so so si sb so}", "name", json_text(name), "bus_id", json_text(bus_id),
                      "architecture", 10 * major + minor, "is_exclusive",
                      mode == CU_COMPUTEMODE_EXCLUSIVE_PROCESS, "nvlinks", nvlinks));
  return ncclSuccess;
}

static ncclResult_t ask_driver(json_t *gpus, int *version) {
  int count = 0;
  TRY(cuda_load(&count));
  if (count > 0) CUDA_TRY(cuDriverGetVersion, version);
  for (int device = 0; device < count; device++) TRY(describe_gpu(gpus, device, count));
  return ncclSuccess;
}
#endif

static int survey(void) {
  json_t *gpus = json_array();
  int version = 0;
#if LOCKSTEP_CUDA
  if (ask_driver(gpus, &version) != ncclSuccess) FAIL("%s", error_text());
#endif
  json_t *results = json_pack("{si so}", "driver", version, "gpus", gpus);
  if (json_dumpfd(results, TRIAL_RESULTS_FD, 0) != 0) FAIL("cannot write the results");
  json_decref(results);
  return EXIT_FINE;
}

/* Two sizes: one for latency, and one that takes a fast link long enough and a slow one not too
 * long. */
static int transfer(const char *kind, bool on_gpu) {
  char *words[] = {TRIAL_NAME,
                   on_gpu ? "--minbytes=64" : "--minbytes=4",
                   on_gpu ? "--maxbytes=64M" : "--maxbytes=4M",
                   on_gpu ? "--volume=256M" : "--volume=8M",
                   "--stepfactor=1048576",
                   "--repeats=3",
                   strcmp(kind, "both") == 0 ? "--nthreads=2" : "--nthreads=1",
                   "--output_file=/proc/self/fd/3",
                   NULL};
  static_assert(TRIAL_RESULTS_FD == 3, "--output_file names it");
  Options options = options_parse(COUNT_OF(words) - 1, words);
  ncclUniqueId id;
  Launch launch = {.processes = 1};
  if (options.threads == 1) {
    if (pread(STDIN_FILENO, &id, sizeof id, 0) != sizeof id) FAIL("no id came");
    launch = (Launch){.process = strcmp(kind, "second") == 0, .processes = 2, .id = &id};
  }
  return run_launched(collectives_find("all_reduce"), &options, &launch).passed ? EXIT_FINE
                                                                                : TRIAL_WRONG_DATA;
}

int trial_command(int argc, char **argv) {
  if (argc != 3) command_fail(EXIT_USAGE, "only `lockstep doctor` runs trials");
  return strcmp(argv[1], "survey") == 0 ? survey() : transfer(argv[1], strcmp(argv[2], "gpu") == 0);
}
