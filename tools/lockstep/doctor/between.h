/* The checks that take several hosts. `hosts` has each one's report, as doctor.c makes it. */
#pragma once

#include "doctor/crew.h"

/* The whole crew calls this together. Gives a matrix (links.h) for each transport. */
json_t *between_measure(const struct crew *crew, const json_t *hosts, int timeout,
                        json_t *findings);

/* Names each trait in which hosts differ, and ranks that differ from their own host's first. */
void between_compare(const struct crew *crew, const json_t *hosts, json_t *findings);
