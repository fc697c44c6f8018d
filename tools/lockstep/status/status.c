#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "command.h"
#include "commands.h"
#include "control/report.h"
#include "control/snapshot.h"
#include "json.h"
#include "status/live.h"
#include "status/print.h"
#include "status/saved.h"
#include "stored.h"
#include "terminal.h"

enum { LISTED_INCIDENTS = 20, HINTED_INCIDENTS = 3 };

struct showing {
  bool shows_all;
  int long_seconds;
  json_t *jobs; /* NULL for text */
  int count;
  bool has_trouble;
};

static void show(struct showing *showing, const struct job_view *job, const json_t *origin,
                 const struct verdict *verdict) {
  showing->has_trouble |= verdict->is_trouble;
  if (showing->jobs) {
    json_array_append_new(showing->jobs, status_json(job, origin, verdict));
  } else {
    if (showing->count > 0) terminal_print(stdout, STYLE_FAINT, "\n---- another job ----\n\n");
    status_print(job, origin, verdict, showing->shows_all);
  }
  showing->count++;
}

/* Those in trouble first. */
static void show_jobs(struct showing *showing, const struct picture *picture, size_t count) {
  struct {
    struct job_view job;
    struct verdict verdict;
  } *cases = command_allocate(count, sizeof *cases);
  for (size_t i = 0; i < count; i++) {
    cases[i].job = picture_job(picture, i);
    if (cases[i].job.count == 0) continue;
    verdict_reach(&cases[i].verdict, &cases[i].job, picture->communicators[i]->origin,
                  showing->long_seconds);
  }
  for (int troubled = 1; troubled >= 0; troubled--) {
    for (size_t i = 0; i < count; i++) {
      if (cases[i].job.count > 0 && cases[i].verdict.is_trouble == troubled)
        show(showing, &cases[i].job, picture->communicators[i]->origin, &cases[i].verdict);
    }
  }
  for (size_t i = 0; i < count; i++) {
    free(cases[i].job.communicators);
    free(cases[i].job.seats);
  }
  free(cases);
}

static bool is_spoken_of(const struct picture *picture, int pid) {
  for (size_t i = 0; i < picture->count; i++) {
    for (int rank = 0; rank < picture->communicators[i]->size; rank++) {
      const json_t *data = picture->communicators[i]->seats[rank].data;
      if (stored_number(data, "pid") == pid && strcmp(json_text_at(data, "host"), log_host()) == 0)
        return true;
    }
  }
  return false;
}

static void show_running(struct showing *showing, struct picture *picture, int pid, int seconds) {
  struct mutes mutes = live_gather(picture, pid, seconds * 1000);
  picture_finish(picture);
  for (size_t i = 0; i < mutes.count; i++) {
    struct verdict verdict;
    verdict_on_mute(&verdict, mutes.pids[i]);
    if (!is_spoken_of(picture, mutes.pids[i])) show(showing, &(struct job_view){0}, NULL, &verdict);
  }
  free(mutes.pids);
  show_jobs(showing, picture, picture->count);
}

static json_t *list_saved(const char *given, char folder[PATH_MAX], size_t most) {
  struct settings settings;
  settings_peek(&settings);
  if (given) snprintf(folder, PATH_MAX, "%s", given);
  return given || report_folder(&settings, folder) ? saved_list(folder, most) : json_array();
}

static int show_saved(const char *given, bool as_json) {
  char folder[PATH_MAX];
  json_t *list = list_saved(given, folder, LISTED_INCIDENTS);
  bool is_empty = json_array_size(list) == 0;
  if (as_json) {
    json_print(json_pack("{so}", "saved", list));
  } else {
    status_print_saved(list);
    json_decref(list);
  }
  if (is_empty) {
    command_fail(EXIT_UNABLE, "there is no report in %s",
                 folder[0] ? folder : "any folder: LOCKSTEP_REPORTS is off, or HOME is not set");
  }
  return EXIT_FINE;
}

static int tell_of_no_job(int pid, bool as_json) {
  if (pid)
    command_fail(EXIT_UNABLE,
                 "no process of yours with pid %d has a communicator. Give a rank's pid, not its "
                 "launcher's, or leave out --pid",
                 pid);
  char folder[PATH_MAX];
  json_t *list = as_json ? NULL : list_saved(NULL, folder, HINTED_INCIDENTS);
  if (json_array_size(list) > 0) {
    printf("The latest saved reports, for `lockstep status FILE`:\n");
    status_print_saved(list);
  }
  json_decref(list);
  command_fail(EXIT_UNABLE,
               "no process of yours on this host has a communicator of Lockstep's\n"
               "  Run this as the job's user, and in its container if that has its own network.");
}

static const char ABOUT[] =
    "Says what your running jobs wait for. It asks their ranks on this host, and through them\n"
    "those on other hosts. With FILE it shows a report that a job saved when it failed, was\n"
    "aborted or had waited 30 s. For a folder it takes the newest.";

int status_command(int argc, char **argv) {
  struct showing showing = {0};
  bool as_json = false;
  bool lists = false;
  const char *pid = NULL;
  const char *is_long = "3";
  const char *timeout = "2";
  const struct command_flag flags[] = {
      {"all", "show each rank of a large job too", .given = &showing.shows_all, .letter = 'a'},
      {"pid", "show only the job of this process", .value = &pid, .value_name = "PID"},
      {"long", "count a wait as trouble from then on (3)", .value = &is_long, "SECONDS"},
      {"timeout", "how long a process may take to answer (2)", .value = &timeout, "SECONDS"},
      {"saved", "list the saved reports, of FILE if that is a folder", .given = &lists},
      {"json", "print JSON", .given = &as_json},
      {0}};
  const struct command_syntax syntax = {
      "status [FLAG]... [FILE]", ABOUT,
      "Exit status: 0 no job is in trouble, 1 one is, 2 wrong usage, 3 no job or no report.", flags,
      .most_operands = 1};
  const char *path = command_parse(&syntax, argc, argv)[0];
  if (pid && (path || lists)) command_fail(EXIT_USAGE, "--pid is for running jobs, not reports");
  if (lists) return show_saved(path, as_json);
  int process = pid ? command_integer("--pid", pid, 1, INT_MAX) : 0;
  int seconds = command_integer("--timeout", timeout, 1, 600);
  showing.long_seconds = command_integer("--long", is_long, 1, INT_MAX);
  showing.jobs = as_json ? json_array() : NULL;
  static struct picture picture;
  if (path) {
    show_jobs(&showing, &picture, saved_load(&picture, path));
  } else {
    show_running(&showing, &picture, process, seconds);
  }
  if (as_json)
    json_print(json_pack("{si so}", "lockstep_status", SNAPSHOT_FORMAT, "jobs", showing.jobs));
  if (showing.count == 0) return tell_of_no_job(process, as_json);
  return showing.has_trouble ? EXIT_FINDING : EXIT_FINE;
}
