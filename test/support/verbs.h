// Ranks that are linked by verbs: those of the stand-in, or in the guest of with-soft-roce the real
// ones. Both have two RoCE devices, rxe0 and rxe1, that reach each other and themselves.
#pragma once

#include "doubles/verbs_stand_in.h"
#include "support/init.h"

bool is_in_guest();

// These must precede the process's first call to the library. Rank r is on host r % `hosts`.
void use_verbs(Rank &rank, int hosts);
void use_own_device(Rank &rank, int hosts = 4);
void use_stand_in(Rank &rank, int hosts, const std::string &nics);

// This process's.
stand_in &stand_in_state();
void set_fault(stand_in_fault fault);
void raise_event(ibv_event_type type, int port = 1);

// "rxe0" for an even rank, and "rxe1" for an odd one.
std::string own_device(int rank);

// Every rank calls it. From now on no packet passes between the two devices.
void cut_the_cable(Rank &rank);

// Expects that the log has links to other hosts, and the phrases in the line of each.
void expect_links(const std::string &log, const Phrases &phrases);

// A few sizes of each collective and transfer, from a frame that fits inline to several laps of a
// link with small chunks.
void check_some_calls(Comm &comm);
