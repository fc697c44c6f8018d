/* The run itself: every type, operator and size that was asked for. */
#pragma once

#include "team.h"

/* All teams call this together. Returns whether the run passed. */
bool sweep_run(const Team *team);
