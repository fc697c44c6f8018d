#include "support/container.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <fstream>
#include <sstream>
#include <system_error>

#include "support/system.h"

namespace {

int require(int result, const std::string &what) {
  if (result < 0) throw std::system_error(errno, std::generic_category(), what);
  return result;
}

int exit_status_of(pid_t child) {
  int status = 0;
  require(waitpid(child, &status, 0), "waitpid");
  return WIFEXITED(status) ? WEXITSTATUS(status) : 1;
}

}  // namespace

std::string refusal_of(const std::function<void()> &set_up) {
  int ends[2];
  require(pipe2(ends, O_CLOEXEC), "pipe");
  pid_t child = require(fork(), "fork");
  if (child == 0) {
    try {
      set_up();
    } catch (const std::exception &error) {
      dprintf(ends[1], "%s", error.what());
    }
    _exit(0);
  }
  close(ends[1]);
  char reason[512] = "";
  require(static_cast<int>(read(ends[0], reason, sizeof reason - 1)), "read");
  close(ends[0]);
  exit_status_of(child);
  return reason;
}

void become_root_of_namespaces() {
  std::string user = std::to_string(getuid());
  std::string group = std::to_string(getgid());
  require(unshare(CLONE_NEWUSER), "a user namespace");
  write_file("/proc/self/setgroups", "deny");
  write_file("/proc/self/uid_map", "0 " + user + " 1");
  write_file("/proc/self/gid_map", "0 " + group + " 1");
}

void enter_container(const std::string &host_name) {
  require(unshare(CLONE_NEWPID | CLONE_NEWIPC | CLONE_NEWUTS | CLONE_NEWNS), "namespaces");
  pid_t child = require(fork(), "fork");
  if (child != 0) _exit(exit_status_of(child));
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  require(mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr), "private mounts");
  require(mount("proc", "/proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, nullptr), "a new /proc");
  require(sethostname(host_name.data(), host_name.size()), "a host name");
}

void shrink_dev_shm() {
  require(mount("tmpfs", "/dev/shm", "tmpfs", 0, "size=64k"), "a new /dev/shm");
}

void remove_dev_shm() {
  require(mount("tmpfs", "/dev", "tmpfs", 0, "size=64k"), "a new /dev");
  write_file("/dev/null", "");  // the tests' NCCL_CONF_FILE
}

void pretend_other_kernel() {
  write_file("/dev/shm/boot_id", "00000000-0000-4000-8000-000000000000\n");
  require(mount("/dev/shm/boot_id", "/proc/sys/kernel/random/boot_id", nullptr, MS_BIND, nullptr),
          "another boot id");
}

void enter_network() {
  require(unshare(CLONE_NEWNET), "a network namespace");
}

void join_network_of(pid_t process) {
  std::string path = "/proc/" + std::to_string(process) + "/ns/net";
  int fd = require(open(path.c_str(), O_RDONLY | O_CLOEXEC), path);
  require(setns(fd, CLONE_NEWNET), "setns");
  close(fd);
}

void ip(const std::string &arguments) {
  Outcome outcome = run_program(words_of("ip " + arguments));
  if (outcome.status != 0) throw std::runtime_error("ip " + arguments + ": " + outcome.output);
}

void bring_up(const std::string &interface, const std::string &address) {
  ip("address add " + address + " dev " + interface);
  ip("link set " + interface + " up");
  auto is_up = [&] {
    return static_cast<bool>(
        mentions(run_program({"ip", "link", "show", interface}).output, {"state UP"}));
  };
  if (!eventually(is_up)) throw std::runtime_error("to bring up " + interface);
}

Cluster::Cluster(int hosts) : folder_("/proc/" + std::to_string(getpid()) + "/fd/") {
  become_root_of_namespaces();
  for (int host = kHub; host < hosts; host++) {
    enter_network();
    networks_.push_back(require(open("/proc/self/ns/net", O_RDONLY | O_CLOEXEC), "a namespace"));
    on(host, "link set lo up");
  }
}

std::string Cluster::path_of(int host) const {
  return folder_ + std::to_string(networks_.at(host - kHub));
}

void Cluster::run_at(int place, int host, const std::string &commands) const {
  std::string expanded;
  for (char c : commands) expanded += c == '#' ? std::to_string(host + 1) : std::string(1, c);
  require(setns(networks_.at(place - kHub), CLONE_NEWNET), "setns");
  std::istringstream list(expanded);
  for (std::string command; std::getline(list, command, ';');) ip(command);
  require(setns(networks_[0], CLONE_NEWNET), "setns");
}

void Cluster::on(int host, const std::string &commands) const {
  run_at(host, host, commands);
}

void Cluster::on_each(const std::string &commands) const {
  for (int host = 0; host < hosts(); host++) on(host, commands);
}

void Cluster::cable(const std::string &interface, const std::string &at_hub) const {
  auto raise = [](const std::string &name) {
    return "link set " + name + " addrgenmode none; link set " + name + " up;";
  };
  std::string far = interface + "-#";
  std::string add = "link add " + far + " type veth peer name " + interface + " netns ";
  for (int host = 0; host < hosts(); host++) {
    run_at(kHub, host, add + path_of(host));
    run_at(kHub, host, raise(far) + at_hub);
    on(host, raise(interface));
  }
}

void Cluster::cable_to_switch(const std::string &interface) const {
  on(kHub, "link add " + interface + " up type bridge mcast_snooping 0");
  cable(interface, "link set " + interface + "-# master " + interface);
}

void Cluster::let_hub_route() const {
  require(setns(networks_[0], CLONE_NEWNET), "setns");
  write_file("/proc/sys/net/ipv4/ip_forward", "1");
  write_file("/proc/sys/net/ipv6/conf/all/forwarding", "1");
}

void Cluster::settle() const {
  for (int host = hosts() - 1; host >= kHub; host--) {
    require(setns(networks_.at(host - kHub), CLONE_NEWNET), "setns");
    auto is_up = [] {
      return run_program(words_of("ip -brief link show up")).output.find("DOWN") ==
             std::string::npos;
    };
    if (!eventually(is_up)) throw std::runtime_error("to bring up an interface");
  }
}

void Cluster::enter(int host) const {
  std::string name = "node" + std::to_string(host);
  require(setns(networks_.at(host - kHub), CLONE_NEWNET), "setns");
  require(unshare(CLONE_NEWUTS), "a namespace for the host name");
  require(sethostname(name.data(), name.size()), "a host name");
}

void one_switch(const Cluster &cluster) {
  cluster.cable_to_switch("eth0");
  cluster.on_each("address add 192.0.2.#/24 dev eth0");
}
