/* The host's network interfaces. */
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "command.h"
#include "doctor/exam.h"
#include "os/interface.h"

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
