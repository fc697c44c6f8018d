/* The PCIe paths of GPUs and RDMA NICs, from sysfs: the IOMMU, ACS, and links that lack lanes. */
#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <linux/pci_regs.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"
#include "command.h"
#include "doctor/exam.h"

/* Sets of PCI addresses, as the keys of JSON objects. */
struct paths {
  int gpus, nics;
  json_t *translated, *switches, *redirecting, *unreadable;
};

static void add_address(json_t *set, const char *folder) {
  json_object_set_new(set, strrchr(folder, '/') + 1, json_true());
}

static bool exists(const char *folder, const char *name) {
  char *path = command_format("%s/%s", folder, name);
  bool is_there = access(path, F_OK) == 0;
  free(path);
  return is_there;
}

static unsigned word_at(const uint8_t *config, unsigned at) {
  return config[at] | (unsigned)config[at + 1] << 8;
}

static bool redirects(const uint8_t config[PCI_CFG_SPACE_EXP_SIZE]) {
  unsigned at = PCI_CFG_SPACE_SIZE;
  /* Counted, since a list of capabilities may loop. */
  for (int left = PCI_CFG_SPACE_EXP_SIZE / 8;
       left > 0 && at >= PCI_CFG_SPACE_SIZE && at + 8 <= PCI_CFG_SPACE_EXP_SIZE; left--) {
    if (word_at(config, at) == PCI_EXT_CAP_ID_ACS)
      return word_at(config, at + PCI_ACS_CTRL) & (PCI_ACS_RR | PCI_ACS_CR);
    at = word_at(config, at + 2) >> 4 & ~3U;
  }
  return false;
}

/* Only root reads beyond the header. */
static void check_bridge(struct paths *paths, const char *folder) {
  uint8_t config[PCI_CFG_SPACE_EXP_SIZE] = {0};
  char *path = command_format("%s/config", folder);
  int fd = open(path, O_RDONLY | O_CLOEXEC);
  free(path);
  ssize_t bytes = fd < 0 ? 0 : read(fd, config, sizeof config);
  if (fd >= 0) close(fd);
  add_address(paths->switches, folder);
  if (bytes < PCI_CFG_SPACE_SIZE) add_address(paths->unreadable, folder);
  if (redirects(config)) add_address(paths->redirecting, folder);
}

/* A device's real folder lies within those of its bridges. The topmost is a root port, from which
 * traffic goes through the CPU with or without ACS. */
static void check_switches(struct paths *paths, char *folder) {
  for (char *slash; (slash = strrchr(folder, '/'));) {
    *slash = '\0';
    if (!exists(folder, "../config")) return;
    check_bridge(paths, folder);
  }
}

static void check_lanes(struct exam *exam, const char *folder, const char *kind) {
  long now = strtol(exam_read("", folder, "current_link_width").text, NULL, 10);
  long own = strtol(exam_read("", folder, "max_link_width").text, NULL, 10);
  long slot = strtol(exam_read("", folder, "../max_link_width").text, NULL, 10);
  if (now <= 0 || now >= own || now >= slot) return;
  findings_add(exam->findings, LEVEL_WARNING, "pcie",
               "If `lspci -vv` shows the same under load, reseat the card or its riser.",
               "the %s at %s uses %ld of its %ld lanes", kind, strrchr(folder, '/') + 1, now, own);
}

static void check_device(struct exam *exam, struct paths *paths, const char *link) {
  char folder[PATH_MAX];
  if (!realpath(link, folder)) return;
  bool is_gpu = strcmp(exam_read("", folder, "vendor").text, "0x10de") == 0 &&
                strncmp(exam_read("", folder, "class").text, "0x03", 4) == 0;
  if (!is_gpu && !exists(folder, "infiniband")) return;
  is_gpu ? paths->gpus++ : paths->nics++;
  if (strncmp(exam_read("", folder, "iommu_group/type").text, "DMA", 3) == 0)
    add_address(paths->translated, folder);
  check_lanes(exam, folder, is_gpu ? "GPU" : "NIC");
  check_switches(paths, folder);
}

struct addresses {
  char text[1024];
};

static struct addresses list(json_t *set) {
  struct addresses addresses;
  struct text text = text_begin(addresses.text, sizeof addresses.text);
  const char *address;
  json_t *unused;
  json_object_foreach (set, address, unused)
    text_add(&text, "%s%s", text.length ? " " : "", address);
  return addresses;
}

static void report_iommu(struct exam *exam, const struct paths *paths) {
  if (json_object_size(paths->translated) == 0) {
    findings_add(exam->findings, LEVEL_OK, "iommu", NULL,
                 "off or in passthrough for every GPU and NIC");
    return;
  }
  findings_add(exam->findings, LEVEL_WARNING, "iommu",
               "Boot with iommu=pt, or turn off VT-d or AMD-Vi in the firmware. A virtual machine "
               "needs its host's IOMMU.",
               "it translates the addresses of %s, which can slow or lose P2P and GPUDirect writes",
               list(paths->translated).text);
}

static void report_acs(struct exam *exam, const struct paths *paths) {
  if (json_object_size(paths->redirecting) > 0) {
    findings_add(exam->findings, LEVEL_WARNING, "acs",
                 "Turn off ACS in the firmware, or as root after each boot: `setpci -s ADDRESS "
                 "ECAP_ACS+6.w=0` for each. Leave it on where it keeps virtual machines apart.",
                 "these PCIe switch ports send traffic between devices round by the CPU: %s",
                 list(paths->redirecting).text);
  } else if (json_object_size(paths->unreadable) > 0) {
    findings_add(exam->findings, LEVEL_NOTE, "acs",
                 "Run this as root on the host, or look for ACSCtl in `sudo lspci -vvv`.",
                 "not checked: only root can read it from the PCIe switches");
  } else {
    findings_add(exam->findings, LEVEL_OK, "acs", NULL, "%s",
                 json_object_size(paths->switches) ? "off in every PCIe switch above a GPU or NIC"
                                                   : "no PCIe switch is to be seen");
  }
}

/* A container's sysfs shows all of its host's GPUs. */
static void report_unseen(struct exam *exam, int gpus) {
  if (gpus == 0 || json_array_size(exam->gpus) > 0 || exam->settings.device == DEVICE_HOST) return;
  findings_add(exam->findings, LEVEL_WARNING, "gpu",
               LOCKSTEP_CUDA ? "Check `nvidia-smi` and CUDA_VISIBLE_DEVICES. Give a container "
                               "--gpus all, and a Slurm step --gpus."
                             : "Use a release of Lockstep, or build it where nvcc is on PATH.",
               "the PCI bus has %d of NVIDIA's, and Lockstep can use none", gpus);
}

void exam_pci(struct exam *exam) {
  struct paths paths = {0, 0, json_object(), json_object(), json_object(), json_object()};
  char *pattern = command_format("%s/sys/bus/pci/devices/*", exam->root);
  glob_t devices = {0};
  glob(pattern, 0, NULL, &devices);
  for (size_t i = 0; i < devices.gl_pathc; i++) check_device(exam, &paths, devices.gl_pathv[i]);
  globfree(&devices);
  free(pattern);
  report_unseen(exam, paths.gpus);
  if (paths.gpus > 0 && paths.gpus + paths.nics > 1) {
    report_iommu(exam, &paths);
    report_acs(exam, &paths);
  } else {
    findings_add(exam->findings, LEVEL_OK, "pcie", NULL,
                 "no GPU has another device to write to, so the IOMMU and ACS do not matter");
  }
  json_decref(paths.translated);
  json_decref(paths.switches);
  json_decref(paths.redirecting);
  json_decref(paths.unreadable);
}
