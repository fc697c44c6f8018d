/* NCCL_DEBUG logging, in NCCL's line format. */
#pragma once

enum log_subsystem {
  LOG_INIT = 1 << 0,
  LOG_COLL = 1 << 1,
  LOG_P2P = 1 << 2,
  LOG_SHM = 1 << 3,
  LOG_NET = 1 << 4,
  LOG_GRAPH = 1 << 5,
  LOG_TUNING = 1 << 6,
  LOG_ENV = 1 << 7,
  LOG_ALLOC = 1 << 8,
  LOG_CALL = 1 << 9,
  LOG_PROXY = 1 << 10,
  LOG_NVLS = 1 << 11,
  LOG_BOOTSTRAP = 1 << 12,
  LOG_REG = 1 << 13,
  LOG_PROFILE = 1 << 14,
  LOG_RAS = 1 << 15,
};

/* Cheap enough for the path of a call. Before the first init it may wrongly say no. */
bool log_enabled(enum log_subsystem subsystem);

void log_info(enum log_subsystem subsystem, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Something that users must see although the job goes on: to stderr always, and to the log. */
#define log_warn(...) log_warn_at(__FILE__, __LINE__, __VA_ARGS__)
void log_warn_at(const char *file, int line, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* Something that the user has asked to be told: to stderr alone. */
void log_tell(const char *message);

/* Reads the settings for logging again. */
void log_restart(void);

/* The CUDA device that the calling thread's lines show. */
void log_set_device(int device);

/* The version line, once a process. */
void log_banner(int rank);

enum { LOG_HOST_BYTES = 64 };

/* This host's name up to the first dot, as log lines and messages show it. */
const char *log_host(void);
