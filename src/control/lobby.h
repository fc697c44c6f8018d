/* The ranks of this process that are in init, for snapshots. */
#pragma once

#include "base/settings.h"

struct newcomer {
  struct newcomer *next;
  uint64_t meeting; /* the same for the ranks of one init, and no secret */
  uint32_t rank;
  uint32_t ranks;
  const struct settings *settings;
  int64_t since; /* zero until it has entered */
  bool have_all_come;
};

/* Under watch_lock. */
extern struct newcomer *lobby_newcomers;

/* The desk is open while there is a newcomer. */
void lobby_enter(struct newcomer *newcomer);
void lobby_note_all_have_come(struct newcomer *newcomer);

/* Accepts one that never entered. */
void lobby_leave(struct newcomer *newcomer);
