/* The process's limits. */
#include <stdint.h>

#include "base/error.h"
#include "doctor/exam.h"

#define MEBIBYTE ((size_t)1 << 20)

/* Below `least` one communicator does not fit, and below `ample` a job's many may not. */
static const struct need {
  enum limit limit;
  const char *name, *unit;
  size_t scale, least, ample;
  bool is_raised; /* by the library, to the hard limit */
  const char *fix;
} needs[] = {
    {LIMIT_LOCKED_MEMORY, "locked memory", " MiB", MEBIBYTE, 0, 1024, true,
     "Set `ulimit -l unlimited`: memlock in /etc/security/limits.conf, LimitMEMLOCK=infinity for "
     "slurmd or containerd, or docker's --ulimit memlock=-1. RDMA locks about 100 MiB for each "
     "communicator and NIC."},
    {LIMIT_DESCRIPTORS, "descriptors", "", 1, 128, 4096, true,
     "Set `ulimit -n 65536`: nofile in /etc/security/limits.conf, LimitNOFILE for a service, or "
     "docker's --ulimit nofile=65536. A rank needs up to 6 for each peer of each communicator."},
    {LIMIT_ADDRESS_SPACE, "address space", " MiB", MEBIBYTE, 256, SIZE_MAX / MEBIBYTE, false,
     "Set `ulimit -v unlimited`. CUDA reserves far more addresses than it uses."},
    {LIMIT_FILE_SIZE, "a file's size", " MiB", MEBIBYTE, 48, 48, false,
     "Set `ulimit -f unlimited`. Shared memory counts as a file."},
    {LIMIT_THREADS, "the user's threads", "", 1, 64, 1024, false,
     "Set `ulimit -u 16384`. A rank has up to 8 threads for each communicator."},
};

void exam_limits(struct exam *exam) {
  char buffer[256];
  struct text fine = text_begin(buffer, sizeof buffer);
  for (const struct need *need = needs; need < needs + sizeof needs / sizeof *needs; need++) {
    if (need->is_raised) limit_raise(need->limit);
    size_t value = limit_value(need->limit), amount = value / need->scale;
    char shown[32] = "unlimited";
    if (value != SIZE_MAX) snprintf(shown, sizeof shown, "%zu%s", amount, need->unit);
    bool matters = need->limit != LIMIT_LOCKED_MEMORY || json_array_size(exam->ports) > 0;
    if (matters && amount < need->ample) {
      findings_add(exam->findings, amount < need->least ? LEVEL_PROBLEM : LEVEL_WARNING, "limits",
                   need->fix, "the limit on %s is %s", need->name, shown);
    } else if (need->is_raised) {
      text_add(&fine, "%s%s %s%s", fine.length ? ", " : "", need->name, shown,
               matters || amount >= need->ample ? "" : " (only RDMA needs more)");
    }
  }
  if (fine.length) findings_add(exam->findings, LEVEL_OK, "limits", NULL, "%s", buffer);
}
