/* `lockstep doctor`. Its report is {healthy, hosts, matrices, findings}, as JSON or as text. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/error.h"
#include "base/log.h"
#include "bench/fail.h"
#include "command.h"
#include "commands.h"
#include "doctor/between.h"
#include "doctor/exam.h"
#include "doctor/links.h"
#include "terminal.h"

struct request {
  bool as_json, shows_all, is_strict;
  const char *root;
  int timeout;
};

static struct request read_request(int argc, char **argv) {
  struct request request = {.root = ""};
  const char *timeout = "15";
  const struct command_flag flags[] = {
      {.name = "all",
       .help = "with several hosts, show what is fine on each too",
       .given = &request.shows_all},
      {.name = "json", .help = "print JSON", .given = &request.as_json},
      {.name = "strict", .help = "exit with 1 after a warning too", .given = &request.is_strict},
      {.name = "timeout",
       .value_name = "SECONDS",
       .value = &timeout,
       .help = "for one transfer (15); hosts get four times that to meet"},
      {.name = "root",
       .value_name = "FOLDER",
       .value = &request.root,
       .help = "where the host's /sys is mounted, as FOLDER/sys"},
      {0}};
  const struct command_syntax syntax = {
      .usage = "doctor [FLAG]...",
      .about =
          "Checks this host: settings, interfaces, RDMA, limits, driver, GPUs, PCIe, and real\n"
          "transfers between all GPUs. Under mpirun, srun or torchrun it checks every host, tests\n"
          "each pair on each transport, and names what differs. Run it as you would run the job.",
      .closing =
          "  lockstep doctor\n"
          "  srun -N 4 --ntasks-per-node 1 lockstep doctor\n"
          "  mpirun -H node1,node2 -x NCCL_COMM_ID=node1:23456 lockstep doctor\n\n"
          "Exit status: 0 no problem, 1 a problem, 2 wrong usage.",
      .flags = flags};
  command_parse(&syntax, argc, argv);
  if (request.root[0] && access(request.root, X_OK) != 0)
    command_fail(EXIT_USAGE, "cannot use --root %s: %s", request.root, strerror(errno));
  request.timeout = command_integer("--timeout", timeout, 1, 3600);
  return request;
}

/* The log reads its settings once. It would mix with the report, or empty a running job's file. */
static void silence_log(void) {
  char **own = environ;
  environ = (char *[]){"NCCL_DEBUG=", "NCCL_DEBUG_LEVELS=", NULL};
  log_host();
  environ = own;
}

static json_t *name_host(const struct exam *exam) {
  const char *id = exam->settings.host_id;
  char *name = *id ? command_format("%s/%s", log_host(), id) : command_format("%s", log_host());
  json_t *text = json_text(name);
  free(name);
  return text;
}

/* Ends the exam, and gives the host's report. */
static json_t *examine(struct exam *exam) {
  exam_add_trait(exam, "Lockstep's version", LOCKSTEP_VERSION, NULL, true);
  exam_interfaces(exam);
  exam_rdma(exam);
  exam_limits(exam);
  exam_gpus(exam);
  exam_pci(exam);
  exam_transfers(exam);
  return json_pack("{so sO sO sO sO sO sO sb sb}", "name", name_host(exam), "findings",
                   exam->findings, "settings", exam->given, "gpus", exam->gpus, "ports",
                   exam->ports, "matrices", exam->matrices, "traits", exam->traits, "can_transfer",
                   exam->can_transfer, "gpus_work", exam->gpus_work);
}

/* Containers may all have one name. */
static void tell_apart(const json_t *hosts) {
  json_t *counts = json_object();
  FOR_EACH_ITEM (host, hosts) {
    const char *name = json_text_at(host, "name");
    json_object_set_new(counts, name, json_real(json_number_at(counts, name) + 1));
  }
  FOR_EACH_ITEM (host, hosts) {
    const char *name = json_text_at(host, "name");
    if (json_number_at(counts, name) > 1)
      json_object_set_new(host, "name", json_sprintf("%s#%zu", name, host_index));
  }
  json_decref(counts);
}

static json_t *report_alone(struct exam *exam) {
  return json_pack("{s[o] s[] s[]}", "hosts", examine(exam), "matrices", "findings");
}

/* Gives NULL in the ranks that have nothing to print. They exit with 0 whatever is found, since a
 * launcher ends the whole job at the first failure. */
static json_t *report_together(struct exam *exam, const Launch *launch) {
  struct crew crew = {0};
  if (crew_gather(&crew, launch, &exam->settings, 4 * exam->timeout) != ncclSuccess) {
    findings_add(
        exam->findings, LEVEL_PROBLEM, "meeting",
        "Every rank must reach rank 0 by TCP. Set NCCL_COMM_ID=ADDRESS:PORT to an address of "
        "its host and an open port, and check NCCL_SOCKET_IFNAME and the firewalls.",
        "the ranks did not meet at %s, so only this host is checked: %s", exam->settings.comm_id,
        error_text());
    return launch->local_process == 0 ? report_alone(exam) : NULL;
  }
  json_t *report = NULL;
  if (crew.bootstrap) {
    json_t *hosts = crew_share(&crew, examine(exam)), *findings = json_array();
    tell_apart(hosts);
    between_compare(&crew, hosts, findings);
    json_t *matrices = between_measure(&crew, hosts, exam->timeout, findings);
    report = json_pack("{so so so}", "hosts", hosts, "matrices", matrices, "findings", findings);
  }
  crew_leave(&crew);
  if (launch->process == 0) return report;
  json_decref(report);
  return NULL;
}

static int count(const json_t *report, enum level least) {
  int total = findings_count(json_object_get(report, "findings"), least);
  FOR_EACH_ITEM (host, json_object_get(report, "hosts"))
    total += findings_count(json_object_get(host, "findings"), least);
  return total;
}

static void print_host(const json_t *host, enum level least) {
  const json_t *findings = json_object_get(host, "findings");
  bool is_fine = findings_count(findings, least) == 0;
  terminal_print(stdout, STYLE_STRONG, "Host %s", json_text_at(host, "name"));
  terminal_print(stdout, STYLE_GOOD, "%s\n", is_fine ? " is fine" : "");
  findings_print(findings, least);
  if (is_fine) return;
  FOR_EACH_ITEM (matrix, json_object_get(host, "matrices")) links_print(matrix);
}

static void print_report(const json_t *report, bool shows_all) {
  const json_t *hosts = json_object_get(report, "hosts"),
               *findings = json_object_get(report, "findings");
  FOR_EACH_ITEM (host, hosts)
    print_host(host, shows_all || json_array_size(hosts) == 1 ? LEVEL_OK : LEVEL_WARNING);
  FOR_EACH_ITEM (matrix, json_object_get(report, "matrices")) links_print(matrix);
  if (json_array_size(findings) > 0) terminal_print(stdout, STYLE_STRONG, "\nThe job\n");
  findings_print(findings, LEVEL_OK);
  int problems = count(report, LEVEL_PROBLEM), warnings = count(report, LEVEL_WARNING) - problems;
  terminal_print(stdout,
                 problems   ? STYLE_BAD
                 : warnings ? STYLE_WARNING
                            : STYLE_GOOD,
                 "\n%d problem%s, %d warning%s\n", problems, problems == 1 ? "" : "s", warnings,
                 warnings == 1 ? "" : "s");
}

static int deliver(const struct request *request, json_t *report) {
  bool is_healthy = count(report, request->is_strict ? LEVEL_WARNING : LEVEL_PROBLEM) == 0;
  json_object_set_new(report, "healthy", json_boolean(is_healthy));
  FOR_EACH_ITEM (host, json_object_get(report, "hosts")) json_object_del(host, "traits");
  request->as_json ? json_print(json_incref(report)) : print_report(report, request->shows_all);
  json_decref(report);
  return is_healthy ? EXIT_FINE : EXIT_FINDING;
}

int doctor_command(int argc, char **argv) {
  struct request request = read_request(argc, argv);
  silence_log();
  struct exam exam = {.root = request.root,
                      .timeout = request.timeout,
                      .findings = json_array(),
                      .traits = json_object(),
                      .given = json_array(),
                      .gpus = json_array(),
                      .ports = json_array(),
                      .matrices = json_array()};
  exam_settings(&exam);
  fail_status = EXIT_USAGE;
  Launch launch = launch_from_environment();
  if (launch.processes > 1 && !exam.settings.comm_id[0]) {
    launch_choose_address();
    snprintf(exam.settings.comm_id, sizeof exam.settings.comm_id, "%s", getenv("NCCL_COMM_ID"));
  }
  json_t *report = launch.processes > 1 ? report_together(&exam, &launch) : report_alone(&exam);
  return report ? deliver(&request, report) : EXIT_FINE;
}
