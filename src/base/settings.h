/* Every setting, read through one typed table. */
#pragma once

#include <stdint.h>

#include "base/kinds.h"

enum device_choice { DEVICE_AUTO, DEVICE_HOST, DEVICE_GPU };

enum check { CHECK_CALLS, CHECK_DATA };

enum network_choice { NETWORK_AUTO, NETWORK_SOCKET, NETWORK_IB };

enum simd { SIMD_PORTABLE, SIMD_AVX2, SIMD_AVX512 };
/* Between two GPUs, nearest first, by NCCL's names. */
enum distance {
  DISTANCE_LOC,
  DISTANCE_NVL,
  DISTANCE_PIX,
  DISTANCE_PXB,
  DISTANCE_PHB,
  DISTANCE_SYS
};
enum debug_level { DEBUG_NONE, DEBUG_VERSION, DEBUG_WARN, DEBUG_INFO, DEBUG_ABORT, DEBUG_TRACE };

enum { SETTING_TEXT_BYTES = 256, SETTINGS_TERM_COUNT = 8, MAX_QUEUE_PAIRS = 16 };

/* In place of a folder that the library chooses. */
#define SETTING_AUTO_FOLDER "auto"

/* One rank's side of a setting that all must agree on. Plain bytes that may travel. */
struct settings_term {
  char value[192];  /* the same text for every spelling of one meaning */
  char origin[192]; /* "NCCL_BUFFSIZE=4M in the environment", "default" */
};

/* Both included. Zeros leave the choice of a port to the system. */
struct port_range {
  uint16_t first;
  uint16_t last;
};

struct debug_settings {
  int level;                 /* enum debug_level */
  uint32_t added_levels;     /* a bit for each enum debug_level; `level` includes them */
  uint32_t subsystems;       /* enum log_subsystem */
  uint32_t timestamp_levels; /* a bit for each enum debug_level */
  char timestamp_format[SETTING_TEXT_BYTES];
  char file[SETTING_TEXT_BYTES];
};

/* NCCL_IB_* and GPUDirect. An index or a class of -1 is unset. */
struct verbs_settings {
  bool disabled;
  bool relaxed_ordering;
  bool dmabuf;
  int gpudirect_level; /* enum distance */
  int roce_version;
  int family; /* AF_INET, AF_INET6 or AF_UNSPEC */
  int64_t gid_index;
  int64_t pkey_index;
  int64_t service_level;
  int64_t traffic_class;
  int64_t config_class; /* config.trafficClass */
  int64_t timeout;      /* an exponent */
  int64_t retries;
  int64_t queue_pairs;
  char devices[SETTING_TEXT_BYTES];
  char range[SETTING_TEXT_BYTES];
  char library[SETTING_TEXT_BYTES];
};

struct settings {
  /* All ranks must agree on these. Zero leaves a number to the plan. */
  uint32_t algorithms[COLLECTIVE_COUNT]; /* NCCL_ALGO: a bit for each enum algorithm */
  uint32_t protocols[COLLECTIVE_COUNT];  /* NCCL_PROTO: a bit for each enum protocol */
  int64_t buffer_bytes;                  /* NCCL_BUFFSIZE */
  int64_t chunk_bytes;                   /* NCCL_CHUNK_SIZE */
  int64_t min_channels;                  /* NCCL_MIN_NCHANNELS, NCCL_MIN_CTAS, config.minCTAs */
  int64_t max_channels;                  /* NCCL_MAX_NCHANNELS, NCCL_MAX_CTAS, config.maxCTAs */
  int64_t net_chunk_bytes;               /* NCCL_P2P_NET_CHUNKSIZE */
  int check;                             /* LOCKSTEP_CHECK: enum check */
  struct settings_term terms[SETTINGS_TERM_COUNT]; /* the above, as ranks compare them */

  /* Each rank has its own. */
  int device;        /* LOCKSTEP_DEVICE: enum device_choice */
  int simd;          /* LOCKSTEP_SIMD: enum simd */
  int p2p_level;     /* NCCL_P2P_LEVEL: enum distance */
  bool p2p_disabled; /* also by a level of LOC */
  bool shm_disabled;
  bool fallback;
  bool windows; /* NCCL_WIN_ENABLE */
  bool graph_mixing;
  bool ignores_affinity; /* NCCL_IGNORE_CPU_AFFINITY */
  bool blocking;         /* NCCL_COMM_BLOCKING, config.blocking */
  int64_t timeout;       /* LOCKSTEP_TIMEOUT in nanoseconds, or NEVER */
  int64_t grace;         /* LOCKSTEP_GRACE in nanoseconds, NEVER for "off", or -1 when unset */
  int network;           /* NCCL_NET, config.netName: enum network_choice */
  int socket_family;     /* AF_INET, AF_INET6 or AF_UNSPEC */
  char socket_interfaces[SETTING_TEXT_BYTES];
  struct port_range ports; /* LOCKSTEP_PORTS */
  char host_id[SETTING_TEXT_BYTES];
  char comm_id[SETTING_TEXT_BYTES];
  char secret[SETTING_TEXT_BYTES];
  bool announces; /* LOCKSTEP_ANNOUNCE */
  char announce_file[SETTING_TEXT_BYTES];
  char comm_name[SETTING_TEXT_BYTES]; /* config.commName */
  char reports[SETTING_TEXT_BYTES];   /* LOCKSTEP_REPORTS; empty for "off" */
  char trace[SETTING_TEXT_BYTES];     /* LOCKSTEP_TRACE; the same */
  struct verbs_settings verbs;
  struct debug_settings debug;
};

/* Reads the environment and `config`, which may be NULL, and is of the current layout. After a
 * failure the settings that could be read are valid and the rest hold their defaults, so that the
 * rank can still reach the others and tell them. */
ncclResult_t settings_read(struct settings *settings, const ncclConfig_t *config);

/* The same without a config, for use outside init. It logs nothing and leaves the thread's error
 * text alone: what cannot be read is for init to report, to all ranks. */
void settings_peek(struct settings *settings);

/* The name of the setting behind settings.terms[term]. */
const char *settings_term_name(int term);
