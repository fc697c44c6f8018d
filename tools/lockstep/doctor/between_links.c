/* Every pair of hosts, on TCP, on RDMA as a job would choose it, and on each RDMA port alone. */
#include <stdlib.h>
#include <string.h>

#include "command.h"
#include "doctor/between.h"
#include "doctor/links.h"
#include "doctor/trial.h"

struct lane {
  const struct crew *crew;
  int timeout;
  bool is_rdma, on_gpu;
  const char *port; /* or NULL */
  size_t *hosts;    /* the crew's number for each member */
};

static bool has_port(const json_t *host, const char *name) {
  FOR_EACH_ITEM (port, json_object_get(host, "ports")) {
    if (!name || strcmp(json_string_value(port), name) == 0) return true;
  }
  return false;
}

static json_t *take_part(const struct lane *lane, bool is_first, const json_t *id) {
  struct trial trial = {.kind = is_first ? TRIAL_FIRST_RANK : TRIAL_SECOND_RANK,
                        .on_gpu = lane->on_gpu,
                        .timeout = lane->timeout,
                        .variables = {lane->is_rdma ? "NCCL_NET=IB" : "NCCL_NET=Socket"}};
  if (!crew_read_id(id, &trial.id))
    return json_pack("{ss}", "error", "the first has no port to listen at");
  char *devices = lane->port ? command_format("NCCL_IB_HCA==%s", lane->port) : NULL;
  trial.variables[1] = devices;
  trial_start(&trial);
  free(devices);
  return trial_finish(&trial);
}

/* The second end dials, so where it fails it knows more than the first, which only waits. */
static json_t *outcome_of(const struct lane *lane, const json_t *link, const json_t *reports) {
  json_t *first = json_array_get(reports, lane->hosts[links_end(link, "a")]);
  json_t *second = json_array_get(reports, lane->hosts[links_end(link, "b")]);
  return json_object_get(second, "error") ? second : first;
}

static json_t *try_links(void *context, const json_t *links) {
  const struct lane *lane = context;
  size_t self = lane->crew->number, first = SIZE_MAX;
  FOR_EACH_ITEM (link, links) {
    size_t a = lane->hosts[links_end(link, "a")], b = lane->hosts[links_end(link, "b")];
    if (a == self || b == self) first = a;
  }
  json_t *ids = crew_share(lane->crew, first == self ? crew_make_id(lane->crew) : json_null());
  json_t *mine =
      first == SIZE_MAX ? json_null() : take_part(lane, first == self, json_array_get(ids, first));
  json_t *reports = crew_share(lane->crew, mine), *outcomes = json_array();
  FOR_EACH_ITEM (link, links) json_array_append(outcomes, outcome_of(lane, link, reports));
  json_decref(reports);
  json_decref(ids);
  return outcomes;
}

static void measure_lane(struct lane lane, const json_t *hosts, json_t *matrices,
                         json_t *findings) {
  lane.hosts = command_allocate(json_array_size(hosts), sizeof *lane.hosts);
  lane.on_gpu = lane.is_rdma && !lane.port;
  json_t *members = json_array();
  FOR_EACH_ITEM (host, hosts) {
    if (!json_is_true(json_object_get(host, "can_transfer")) ||
        (lane.is_rdma && !has_port(host, lane.port)))
      continue;
    lane.on_gpu &= json_is_true(json_object_get(host, "gpus_work"));
    lane.hosts[json_array_size(members)] = host_index;
    json_array_append(members, json_object_get(host, "name"));
  }
  if (json_array_size(members) > 1) {
    char *name = command_format("%s%s",
                                !lane.is_rdma ? "TCP"
                                : lane.port   ? "RDMA on "
                                : lane.on_gpu ? "RDMA from GPUs"
                                              : "RDMA",
                                lane.port ? lane.port : "");
    json_t *matrix =
        links_measure(name, json_incref(members), (struct links_tester){try_links, &lane});
    links_judge(matrix, findings, "links",
                lane.is_rdma ? "Check the rate and the error counters of both ports (`ibstat`, "
                               "`perfquery`), then cables and switches. Is another job running?"
                             : "Check speed and errors at both ends (`ethtool`, `ip -s link`), the "
                               "MTU and the route. Is another job running?");
    json_array_append_new(matrices, matrix);
    free(name);
  }
  json_decref(members);
  free(lane.hosts);
}

json_t *between_measure(const struct crew *crew, const json_t *hosts, int timeout,
                        json_t *findings) {
  json_t *matrices = json_array(), *tried = json_object();
  struct lane lane = {.crew = crew, .timeout = timeout};
  measure_lane(lane, hosts, matrices, findings);
  lane.is_rdma = true;
  measure_lane(lane, hosts, matrices, findings);
  FOR_EACH_ITEM (host, hosts) {
    const json_t *ports = json_object_get(host, "ports");
    FOR_EACH_ITEM (port, ports) {
      lane.port = json_string_value(port);
      if (json_array_size(ports) == 1 || json_object_get(tried, lane.port)) continue;
      json_object_set_new(tried, lane.port, json_true());
      measure_lane(lane, hosts, matrices, findings);
    }
  }
  json_decref(tried);
  return matrices;
}
