/* The process's limits, and the host's network interfaces. */
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "command.h"
#include "doctor/exam.h"
#include "os/interface.h"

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

static void add_link(struct text *text, const struct exam *exam, const char *name) {
  char *folder = command_format("sys/class/net/%s", name);
  long mtu = strtol(exam_read(exam->root, folder, "mtu").text, NULL, 10);
  long speed = strtol(exam_read(exam->root, folder, "speed").text, NULL, 10);
  free(folder);
  text_add(text, "%s", name);
  if (speed > 0) text_add(text, ", %g Gb/s", (double)speed / 1e3);
  if (mtu > 0) text_add(text, ", MTU %ld", mtu);
}

void exam_interfaces(struct exam *exam) {
  struct network network;
  if (interface_survey(&network, &exam->settings, NULL) != ncclSuccess) {
    findings_add(exam->findings, LEVEL_PROBLEM, "network",
                 "Unset NCCL_SOCKET_IFNAME and NCCL_SOCKET_FAMILY, or name an interface that `ip "
                 "address` shows as up.",
                 "%s", error_text());
    exam->can_transfer = false;
    return;
  }
  bool leaves_host = false;
  for (int i = 0; i < network.count; i++) {
    const struct interface *interface = &network.interfaces[i];
    char buffer[256];
    struct text text = text_begin(buffer, sizeof buffer);
    add_link(&text, exam, interface->name);
    if (i == 0)
      exam_add_trait(exam, "The best interface", buffer + strlen(interface->name), buffer, false);
    text_add(&text, ": ");
    address_add_host(&text, &interface->address);
    findings_add(exam->findings, LEVEL_OK, "network", NULL, "%s%s", buffer,
                 i == 0 && network.count > 1 ? " (tried first)" : "");
    leaves_host |= !address_stays_on_host(&interface->address);
  }
  if (leaves_host) return;
  findings_add(exam->findings, LEVEL_NOTE, "network",
               network.is_selected ? "For several hosts, unset NCCL_SOCKET_IFNAME."
                                   : "For several hosts, bring up an interface.",
               "only loopback is in use, so a job cannot leave this host");
}
