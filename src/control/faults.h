/* The faults that a monitor can see from where it stands: in its executor's status, in what its
 * neighbours wait for, and in connections that have ended. */
#pragma once

#include "control/waits.h"

/* Proposes what it finds. */
void faults_look(struct monitor *monitor, struct wait wait);

/* Reports messages that a rank has ended without receiving. They harm no call, so nothing fails.
 * `departure` is this rank's, if it is leaving. */
void faults_settle_messages(struct monitor *monitor, enum departure departure);

/* Whether a rank that leaves so has made all its calls. */
bool faults_is_orderly(uint32_t departure);

/* What this rank's departure tells `neighbour`. */
struct farewell faults_farewell(const struct neighbour *neighbour, enum departure departure);
