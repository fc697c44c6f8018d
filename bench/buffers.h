/* The ranks' inputs and outputs. Plain ones serve both libraries. With -R, each library allocates
 * and registers its own. */
#pragma once

#include "team.h"

/* Each call of a group has its own part of the buffers, this far from the next. */
size_t buffers_stride(const Options *options, size_t bytes);

/* Like team_open and team_close, these may synchronise a GPU. Every process must call them. */
void buffers_open(const Team *team, int library);
void buffers_close(const Team *team, int library);
