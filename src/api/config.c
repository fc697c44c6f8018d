#include "api/config.h"

#include <stdatomic.h>
#include <string.h>

#include "base/error.h"
#include "base/log.h"

/* New fields took over old tail padding, so the caller's size alone does not say that it has one.
 */
struct field {
  const char *name;
  size_t offset;
  unsigned since;
  int least;
  int most;
};

#define FIELD(type, name, since, least, most) {#name, offsetof(type, name), since, least, most}

static const struct field COMM_FIELDS[] = {
    FIELD(ncclConfig_t, blocking, 21400, 0, 1),
    FIELD(ncclConfig_t, cgaClusterSize, 21700, 0, INT_MAX),
    FIELD(ncclConfig_t, minCTAs, 21700, 1, INT_MAX),
    FIELD(ncclConfig_t, maxCTAs, 21700, 1, INT_MAX),
    FIELD(ncclConfig_t, splitShare, 0, 0, 1),
    FIELD(ncclConfig_t, trafficClass, 22500, INT_MIN, INT_MAX),
    FIELD(ncclConfig_t, collnetEnable, 22700, 0, 1),
    FIELD(ncclConfig_t, CTAPolicy, 22700, 0, 2),
    FIELD(ncclConfig_t, shrinkShare, 22700, 0, 1),
    FIELD(ncclConfig_t, nvlsCTAs, 22700, 1, INT_MAX),
    FIELD(ncclConfig_t, nChannelsPerNetPeer, 22800, 1, 64),
    FIELD(ncclConfig_t, nvlinkCentricSched, 22800, 0, 1),
    {0},
};

static const struct field CALL_FIELDS[] = {
    FIELD(ncclCollConfig_t, minCTAs, 0, 1, INT_MAX),
    FIELD(ncclCollConfig_t, maxCTAs, 0, 1, INT_MAX),
    FIELD(ncclCollConfig_t, nvlsCTAs, 0, 1, INT_MAX),
    FIELD(ncclCollConfig_t, cgaClusterSize, 0, 0, INT_MAX),
    FIELD(ncclCollConfig_t, forceAlgSelection, 0, 0, 1),
    FIELD(ncclCollConfig_t, CTAPolicy, 0, 0, 3),
    {0},
};

/* How every versioned struct begins. */
struct head {
  size_t size;
  unsigned magic;
  unsigned version;
};

static struct head head_of(const void *versioned) {
  struct head head;
  memcpy(&head, versioned, sizeof head);
  return head;
}

ncclResult_t config_overlay(void *ours, const void *callers, const char *argument,
                            const char *initializer) {
  struct head own = head_of(ours);
  struct head head = head_of(callers);
  if (head.size < sizeof head || head.magic != own.magic)
    return error_set(ncclInvalidArgument, "%s was not initialised with %s", argument, initializer);
  memcpy(ours, callers, head.size < own.size ? head.size : own.size);
  return ncclSuccess;
}

static ncclResult_t check_fields(void *config, const struct field *fields) {
  for (const struct field *field = fields; field->name; field++) {
    int *value = (int *)((char *)config + field->offset);
    if (head_of(config).version < field->since) *value = NCCL_CONFIG_UNDEF_INT;
    if (*value == NCCL_CONFIG_UNDEF_INT || (*value >= field->least && *value <= field->most))
      continue;
    return error_set(ncclInvalidArgument, "config.%s is %d, and must be from %d to %d", field->name,
                     *value, field->least, field->most);
  }
  return ncclSuccess;
}

static ncclResult_t check_blocks(int least, int most) {
  if (most == NCCL_CONFIG_UNDEF_INT || least <= most) return ncclSuccess;
  return error_set(ncclInvalidArgument, "config.minCTAs (%d) is above config.maxCTAs (%d)", least,
                   most);
}

ncclResult_t config_adopt(ncclConfig_t *config, const ncclConfig_t *callers) {
  *config = (ncclConfig_t)NCCL_CONFIG_INITIALIZER;
  if (!callers) return ncclSuccess;
  TRY(config_overlay(config, callers, "config", "NCCL_CONFIG_INITIALIZER"));
  if (config->version < 21700) config->netName = NULL;
  /* Later releases let the policies be combined. */
  if (config->version >= 22900 &&
      config->CTAPolicy == (NCCL_CTA_POLICY_EFFICIENCY | NCCL_CTA_POLICY_ZERO))
    config->CTAPolicy = NCCL_CTA_POLICY_ZERO;
  TRY(check_fields(config, COMM_FIELDS));
  return check_blocks(config->minCTAs, config->maxCTAs);
}

static ncclResult_t adopt_call(ncclCollConfig_t *config, const ncclCollConfig_t *callers) {
  TRY(config_overlay(config, callers, "config", "NCCL_COLLCONFIG_INITIALIZER"));
  TRY(check_fields(config, CALL_FIELDS));
  return check_blocks(config->minCTAs, config->maxCTAs);
}

static void warn_of_selection(const char *function) {
  static atomic_flag has_warned = ATOMIC_FLAG_INIT;
  if (atomic_flag_test_and_set(&has_warned)) return;
  log_warn("%s: config.algSelection has no effect. NCCL_ALGO and NCCL_PROTO choose methods.",
           function);
}

ncclResult_t config_check_call(const char *function, const ncclCollConfig_t *callers,
                               cudaEvent_t *launched) {
  *launched = NULL;
  if (!callers) return ncclSuccess;
  ncclCollConfig_t config = NCCL_COLLCONFIG_INITIALIZER;
  TRY(error_within(function, adopt_call(&config, callers)));
  if (config.algSelection && config.algSelection[0]) warn_of_selection(function);
  *launched = config.launchCompletionEvent;
  return ncclSuccess;
}
