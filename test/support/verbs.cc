#include "support/verbs.h"

#include <dlfcn.h>

#include "support/post.h"
#include "support/route.h"

static std::string stand_in_path() {
  return build_path("lib/test/libverbs_stand_in.so");
}

static void spread_over(Rank &rank, int hosts) {
  start_route_log(rank);
  set_env("NCCL_IB_DISABLE", "");
  set_env("NCCL_HOSTID", "host" + std::to_string(rank.number() % hosts));
}

bool is_in_guest() {
  return getenv("SOFT_ROCE_GUEST") != nullptr;
}

void use_stand_in(Rank &rank, int hosts, const std::string &nics) {
  spread_over(rank, hosts);
  set_env("NCCL_IBVERBS_LIB", stand_in_path());
  set_env("STAND_IN_NICS", nics);
}

void use_verbs(Rank &rank, int hosts) {
  if (is_in_guest()) {
    spread_over(rank, hosts);
  } else {
    use_stand_in(rank, hosts, "rxe0,rxe1");
  }
}

static void *stand_in_symbol(const char *name) {
  void *library = dlopen(stand_in_path().c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) throw std::runtime_error(dlerror());
  return dlsym(library, name);
}

stand_in &stand_in_state() {
  return *static_cast<stand_in *>(stand_in_symbol("stand_in"));
}

void raise_event(ibv_event_type type, int port) {
  reinterpret_cast<decltype(stand_in_raise) *>(stand_in_symbol("stand_in_raise"))(type, port);
}

void set_fault(stand_in_fault fault) {
  __atomic_store_n(&stand_in_state().fault, fault, __ATOMIC_RELAXED);
}

std::string own_device(int rank) {
  return "rxe" + std::to_string(rank % 2);
}

void use_own_device(Rank &rank, int hosts) {
  use_verbs(rank, hosts);
  set_env("NCCL_IB_HCA", "=" + own_device(rank.number()));
}

void cut_the_cable(Rank &rank) {
  rank.barrier();
  if (!is_in_guest()) {
    set_fault(STAND_IN_CUT);
  } else if (rank.number() == 0) {
    Outcome outcome = run_program({"/usr/bin/env", "ip", "link", "set", "veth1", "down"});
    EXPECT_EQ(outcome.status, 0) << outcome.output;
  }
  rank.barrier();
}

void expect_links(const std::string &log, const Phrases &phrases) {
  int links = 0;
  for (const std::string &line : lines_of(log)) {
    if (line.find("] via NET/") == std::string::npos) continue;
    EXPECT_TRUE(mentions(line, phrases));
    links++;
  }
  EXPECT_GT(links, 0) << "no link between hosts was logged:\n" << log;
}

void check_some_calls(Comm &comm) {
  for (const auto &collectives : {scheduled_collectives(), transfer_collectives()}) {
    for (Collective collective : collectives) {
      for (size_t count : {3, 20011}) check(comm, varied(comm, Shape{count}.as(collective)));
    }
  }
  for (size_t bytes : {0, 9, 700001}) check_ring(comm, bytes);
}
