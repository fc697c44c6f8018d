/* What a communicator of the linked library costs: the time to make it, and its host memory. */
#pragma once

#include "team.h"

/* All teams call this together, after a sweep. Each has one rank, and team 0 prints. */
void costs_report(const Team *team);
