// What hwloc's descriptions of three kinds of host lead to.
#include <gtest/gtest.h>
#include <linux/mempolicy.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <functional>
#include <string>
#include <vector>

extern "C" {
#include "base/log.h"
#include "topo/survey.h"
#include "topo/topo.h"
}

namespace {

using std::string;
using Numbers = std::vector<uint32_t>;

template <typename... Values>
string format(const char *pattern, Values... values) {
  string text(snprintf(nullptr, 0, pattern, values...), '\0');
  snprintf(text.data(), text.size() + 1, pattern, values...);
  return text;
}

// Writes hwloc's XML. A part is written once it is given its bus, as firmware numbers them.
using Part = std::function<string(unsigned bus, unsigned &last_bus)>;
using Parts = std::vector<Part>;

string bus_id(unsigned bus) {
  return format("0000:%02X:00.0", bus);
}

string pci_device(unsigned bus, const char *type, const string &names) {
  return format("<object type='PCIDev' pci_busid='%s' pci_type='%s [0000:0000] 00'>\n%s</object>\n",
                bus_id(bus).c_str(), type, names.c_str());
}

Part device_of(const char *type) {
  return [=](unsigned bus, unsigned &) { return pci_device(bus, type, ""); };
}

Part nic(int number) {
  return [=](unsigned bus, unsigned &) {
    return pci_device(bus, "0207 [15b3:1021]",
                      format("<object type='OSDev' name='mlx5_%d' osdev_type='3'/>\n"
                             "<object type='OSDev' name='eth%d' osdev_type='2'/>\n",
                             number, number));
  };
}

Part bridge(const Parts &parts, bool is_host = false) {
  return [=](unsigned bus, unsigned &last_bus) {
    unsigned below = ++last_bus;
    string inside;
    for (const Part &part : parts) inside += part(below, last_bus);
    string upstream = format(
        "pci_busid='0000:%02x:%02x.0' pci_type='0604 [0000:0000] [0000:0000] 00'", bus, below % 32);
    return format(
        "<object type='Bridge' bridge_type='%d-1' depth='0' bridge_pci='0000:[%02x-%02x]' %s>\n"
        "%s</object>\n",
        !is_host, below, last_bus, is_host ? "" : upstream.c_str(), inside.c_str());
  };
}

Part pci_switch(Parts parts) {
  for (Part &part : parts) part = bridge({part});
  return bridge(parts);
}

Part root_complex(Parts parts) {
  for (Part &part : parts) part = bridge({part});
  return bridge(parts, true);
}

enum { CORES_PER_SOCKET = 16 };

string sets(uint32_t cores, uint32_t nodes) {
  return format(
      "cpuset='0x%08x' complete_cpuset='0x%08x' nodeset='0x%08x' complete_nodeset='0x%08x'", cores,
      cores, nodes, nodes);
}

// A file that HWLOC_XMLFILE names while this lives. Each socket is a NUMA node.
class Host {
 public:
  explicit Host(const std::vector<Parts> &sockets) : Host(describe(sockets)) {}
  explicit Host(const string &xml) {
    std::ofstream(path_) << xml;
    setenv("HWLOC_XMLFILE", path_.c_str(), 1);
    failure = survey_host(&chart);
  }
  ~Host() {
    map_free(&chart);
    unsetenv("HWLOC_XMLFILE");
    unlink(path_.c_str());
  }

  // GPUs count from 1.
  string gpu_name(uint32_t number) const {
    string name = chart.devices[number - 1].name;
    std::transform(name.begin(), name.end(), name.begin(), toupper);
    return name;
  }

  const map_device *find(const string &name) const { return map_find(&chart, name.c_str()); }

  distance between(uint32_t number, const string &other) const {
    return map_distance(find(gpu_name(number)), find(other));
  }

  // As the driver describes it.
  gpu open_gpu(uint32_t number, const Numbers &nvlinks = {}) const {
    gpu opened{};
    gpu_name(number).copy(opened.bus_id, GPU_BUS_ID_BYTES - 1);
    for (uint32_t other : nvlinks)
      gpu_name(other).copy(opened.nvlinks[opened.nvlink_count++], GPU_BUS_ID_BYTES - 1);
    return opened;
  }

  // The order in which the ring visits `gpus`. `nvlinks` has a row for each GPU, or none.
  Numbers ring(const Numbers &gpus, const std::vector<Numbers> &nvlinks = {}) const {
    auto spot_of = [&](uint32_t number) {
      gpu opened = open_gpu(number, nvlinks.empty() ? Numbers{} : nvlinks[number - 1]);
      return map_spot(&chart, &opened);
    };
    tour planned{};
    for (uint32_t number : gpus) tour_add(&planned, spot_of(number));
    tour_plan(&planned);
    Numbers order(gpus.size());
    for (uint32_t number : gpus) order.at(tour_turn(&planned, spot_of(number)) - 1) = number;
    return order;
  }

  map chart{};
  const char *failure = nullptr;

 private:
  static string describe(const std::vector<Parts> &sockets) {
    string inside;
    unsigned last_bus = 0;
    uint32_t all = 0;
    for (unsigned socket = 0; socket < sockets.size(); socket++) {
      uint32_t cores = ((1U << CORES_PER_SOCKET) - 1) << socket * CORES_PER_SOCKET;
      string own = sets(cores, 1U << socket);
      all |= cores;
      inside += format("<object type='Package' os_index='%u' %s>\n", socket, own.c_str());
      inside += format("<object type='NUMANode' os_index='%u' %s/>\n", socket, own.c_str());
      for (unsigned core = socket * CORES_PER_SOCKET; core < (socket + 1) * CORES_PER_SOCKET;
           core++)
        inside += format("<object type='PU' os_index='%u' %s/>\n", core,
                         sets(1U << core, 1U << socket).c_str());
      for (const Part &part : sockets[socket]) inside += part(0, last_bus);
      inside += "</object>\n";
    }
    string xml = format(
        "<?xml version='1.0' encoding='UTF-8'?>\n<topology version='2.0'>\n"
        "<object type='Machine' os_index='0' %s>\n%s</object>\n</topology>\n",
        sets(all, (1U << sockets.size()) - 1).c_str(), inside.c_str());
    std::replace(xml.begin(), xml.end(), '\'', '"');
    return xml;
  }

  string path_ = testing::TempDir() + format("lockstep-topology-%d.xml", getpid());
};

const Part GPU = device_of("0302 [10de:2330]");
const Part NVSWITCH = device_of("0680 [10de:22a3]");
const Part CONSOLE = device_of("0300 [1a03:2000]");

// Each GPU shares a switch with its NIC, and two such switches share a third.
Host dgx() {
  auto half = [](int first) {
    return root_complex(
        {pci_switch({pci_switch({GPU, nic(first)}), pci_switch({GPU, nic(first + 1)})})});
  };
  return Host(std::vector<Parts>{{root_complex({CONSOLE, NVSWITCH}), half(1), half(3)},
                                 {half(5), half(7)}});
}

// On each socket, two GPUs behind a switch and one on a root port. The one NIC is on the second.
Host pcie_server() {
  return Host(
      std::vector<Parts>{{root_complex({pci_switch({GPU, GPU}), GPU})},
                         {root_complex({pci_switch({GPU, GPU})}), root_complex({GPU, nic(0)})}});
}

Host workstation() {
  Part geforce = device_of("0300 [10de:2684]");
  return Host(std::vector<Parts>{{root_complex({geforce, geforce, nic(0)})}});
}

cpu_set_t cores_from(int first, int count) {
  cpu_set_t cores;
  CPU_ZERO(&cores);
  for (int core = first; core < first + count; core++) CPU_SET(core, &cores);
  return cores;
}

TEST(Topology, EachGpuOfADgxHasItsOwnNic) {
  Host host = dgx();
  ASSERT_EQ(host.chart.device_count, 8U + 16U) << host.failure;
  for (uint32_t gpu = 0; gpu < 8; gpu++) {
    EXPECT_EQ(host.find(host.gpu_name(gpu + 1))->locality.node, static_cast<int>(gpu / 4));
    for (uint32_t nic = 0; nic < 8; nic++) {
      distance expected = gpu == nic           ? DISTANCE_PIX
                          : gpu / 2 == nic / 2 ? DISTANCE_PXB
                          : gpu / 4 == nic / 4 ? DISTANCE_PHB
                                               : DISTANCE_SYS;
      EXPECT_EQ(host.between(gpu + 1, format("mlx5_%u", nic + 1)), expected) << gpu << nic;
      EXPECT_EQ(host.between(gpu + 1, format("eth%u", nic + 1)), expected) << gpu << nic;
    }
  }
  EXPECT_EQ(host.between(1, "bond0"), DISTANCE_SYS);
}

TEST(Topology, RingFollowsNvlink) {
  Host host = dgx();
  ASSERT_EQ(host.failure, nullptr);
  Numbers all = {8, 3, 5, 1, 7, 2, 6, 4};
  EXPECT_EQ(host.ring(all, std::vector<Numbers>(8, all)), (Numbers{1, 2, 3, 4, 5, 6, 7, 8}));

  // Two cliques of four, with a link between their n-th members: 4 has none with 5, nor 8 with 1.
  std::vector<Numbers> cube = {{2, 3, 4, 5}, {1, 3, 4, 6}, {1, 2, 4, 7}, {1, 2, 3, 8},
                               {1, 6, 7, 8}, {2, 5, 7, 8}, {3, 5, 6, 8}, {4, 5, 6, 7}};
  EXPECT_EQ(host.ring(all, cube), (Numbers{1, 2, 3, 4, 8, 6, 7, 5}));
  EXPECT_EQ(host.ring({1, 2, 5}, cube), (Numbers{2, 1, 5})) << "a path, and no cycle";
  EXPECT_EQ(host.ring({1, 2, 5, 7}, cube), (Numbers{2, 1, 5, 7}));
  EXPECT_EQ(host.ring({1, 6, 4}, cube), (Numbers{1, 4, 6})) << "no way through absent GPUs";

  std::vector<Numbers> star = {{2, 3, 4}, {}, {}, {}};
  EXPECT_EQ(host.ring({4, 3, 2, 1}, star), (Numbers{1, 2, 3, 4})) << "not even a path";
}

TEST(Topology, PcieServer) {
  Host host = pcie_server();
  ASSERT_EQ(host.chart.device_count, 6U + 2U) << host.failure;
  EXPECT_EQ(host.between(1, host.gpu_name(2)), DISTANCE_PIX);
  EXPECT_EQ(host.between(1, host.gpu_name(3)), DISTANCE_PHB);
  EXPECT_EQ(host.between(3, host.gpu_name(4)), DISTANCE_SYS);
  EXPECT_EQ(host.between(4, "eth0"), DISTANCE_PHB);
  EXPECT_EQ(host.between(6, "eth0"), DISTANCE_PHB);
  EXPECT_EQ(host.between(1, "eth0"), DISTANCE_SYS);
  EXPECT_EQ(host.ring({4, 1, 5, 2, 6, 3}), (Numbers{1, 2, 3, 4, 5, 6}));
  EXPECT_EQ(host.ring({4, 1, 5, 2, 6, 3}, {{3}, {}, {}, {}, {}, {4}}), (Numbers{1, 3, 2, 4, 6, 5}))
      << "bridges that only one end can see";

  struct Binding {
    cpu_set_t cores;
    int node;
    distance to_nic;
  };
  for (const Binding &binding :
       {Binding{cores_from(3, 2), 0, DISTANCE_SYS}, Binding{cores_from(16, 16), 1, DISTANCE_PHB},
        Binding{cores_from(15, 2), ANY_NODE, DISTANCE_SYS},
        Binding{cores_from(0, 0), ANY_NODE, DISTANCE_SYS}}) {
    EXPECT_EQ(map_node_of_cores(&host.chart, &binding.cores), binding.node);
    EXPECT_EQ(map_distance_from_cores(&binding.cores, host.find("eth0")), binding.to_nic);
  }
}

// Such memory, on a CXL card for one, is given all the cores of the nodes beside it.
TEST(Topology, MemoryWithoutCoresOfItsOwnIsNoHome) {
  locality nodes[] = {
      {cores_from(0, 16), 2}, {cores_from(0, 8), 0}, {cores_from(8, 8), 1}, {cores_from(0, 0), 3}};
  map chart = {0, nullptr, std::size(nodes), nodes};
  cpu_set_t within = cores_from(9, 2);
  cpu_set_t across = cores_from(4, 8);
  EXPECT_EQ(map_node_of_cores(&chart, &within), 1);
  EXPECT_EQ(map_node_of_cores(&chart, &across), ANY_NODE);
}

TEST(Topology, WorkstationHasNothingToPrefer) {
  Host host = workstation();
  ASSERT_EQ(host.chart.device_count, 2U + 2U) << host.failure;
  EXPECT_EQ(host.between(1, host.gpu_name(2)), DISTANCE_PHB);
  EXPECT_EQ(host.between(2, "eth0"), DISTANCE_PHB);
  EXPECT_EQ(host.find(host.gpu_name(1))->locality.node, ANY_NODE);
  cpu_set_t cores = cores_from(0, 1);
  EXPECT_EQ(map_node_of_cores(&host.chart, &cores), ANY_NODE);
  EXPECT_EQ(host.ring({2, 1}), (Numbers{1, 2}));
}

// Two sides of unequal size, with links only across, have no path and very many ways to look.
TEST(Topology, TourEndsWhateverPeersSay) {
  tour planned{};
  for (uint32_t number = 0; number < 40; number++)
    tour_add(&planned, {number, number <= 12 ? ~0U << 12 : 0});
  tour_plan(&planned);
  for (uint32_t number = 0; number < 40; number++)
    EXPECT_EQ(tour_turn(&planned, {number, 0}), number <= TOUR_MOST_GPUS ? number : 0);
}

// A process reads its topology once, so these tests have one each. It runs on one core of the first
// socket.
void in_bound_process(const std::function<void(int core)> &body) {
  cpu_set_t own;
  ASSERT_EQ(sched_getaffinity(0, sizeof own, &own), 0);
  int core = 0;
  while (!CPU_ISSET(core, &own)) core++;
  if (core >= CORES_PER_SOCKET || sysconf(_SC_NPROCESSORS_ONLN) < 2)
    GTEST_SKIP() << "needs two cores, and one of the first " << CORES_PER_SOCKET;
  pid_t child = fork();
  if (child == 0) {
    own = cores_from(core, 1);
    EXPECT_EQ(sched_setaffinity(0, sizeof own, &own), 0);
    body(core);
    fflush(stdout);
    _exit(testing::Test::HasFailure());
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

TEST(Topology, ProxyStaysNearItsGpuAndWithinTheAffinity) {
  Host host = pcie_server();
  ASSERT_EQ(host.failure, nullptr);
  in_bound_process([&](int core) {
    gpu near = host.open_gpu(1);
    gpu far = host.open_gpu(6);
    cpu_set_t cores;
    cpu_set_t own = cores_from(core, 1);
    cpu_set_t second_socket = cores_from(CORES_PER_SOCKET, CORES_PER_SOCKET);
    EXPECT_TRUE(topo_proxy_cores(&near, false, &cores) && CPU_EQUAL(&cores, &own));
    EXPECT_FALSE(topo_proxy_cores(&far, false, &cores));
    EXPECT_TRUE(topo_proxy_cores(&far, true, &cores) && CPU_EQUAL(&cores, &second_socket));
    EXPECT_FALSE(topo_proxy_cores(nullptr, true, &cores));
    EXPECT_EQ(topo_node(&far), 1);
    EXPECT_EQ(topo_nic_distance(far.bus_id, "mlx5_0"), DISTANCE_PHB);
    EXPECT_EQ(topo_nic_distance(nullptr, "mlx5_0"), DISTANCE_SYS);
    EXPECT_EQ(topo_gpu_distance(near.bus_id, host.gpu_name(2).c_str()), DISTANCE_PIX);
  });
}

TEST(Topology, RankTakesOnlyItsNearestNics) {
  Host host = dgx();
  in_bound_process([](int) {
    auto build = std::filesystem::read_symlink("/proc/self/exe").parent_path().parent_path();
    string log = testing::TempDir() + format("lockstep-topology-%d.log", getpid());
    setenv("LOCKSTEP_DEVICE", "host", 1);
    setenv("NCCL_SOCKET_IFNAME", "lo", 1);
    setenv("NCCL_IBVERBS_LIB", (build / "lib/test/libverbs_stand_in.so").c_str(), 1);
    setenv("STAND_IN_NICS", "mlx5_2,mlx5_4,mlx5_5,mlx5_8", 1);
    setenv("NCCL_DEBUG", "INFO", 1);
    setenv("NCCL_DEBUG_FILE", log.c_str(), 1);
    log_restart();
    ncclComm_t comm = nullptr;
    EXPECT_EQ(ncclCommInitAll(&comm, 1, nullptr), ncclSuccess);
    EXPECT_EQ(ncclCommDestroy(comm), ncclSuccess);
    string text;
    getline(std::ifstream(log), text, '\0');
    unlink(log.c_str());
    EXPECT_NE(text.find("Using [0]mlx5_2:1 [1]mlx5_4:1 RoCE"), string::npos) << text;
  });
}

// The mappings of two host ranks' shared memory that have `policy`.
int count_inboxes(const string &policy) {
  setenv("LOCKSTEP_DEVICE", "host", 1);
  setenv("NCCL_SOCKET_IFNAME", "lo", 1);
  ncclComm_t comms[2] = {};
  EXPECT_EQ(ncclCommInitAll(comms, 2, nullptr), ncclSuccess);
  int count = 0;
  std::ifstream mappings("/proc/self/numa_maps");
  for (string line; getline(mappings, line);)
    count += line.find(" " + policy + " file=/memfd:lockstep") != string::npos;
  for (ncclComm_t comm : comms) EXPECT_EQ(ncclCommDestroy(comm), ncclSuccess);
  return count;
}

bool has_memory_policies() {
  return syscall(SYS_set_mempolicy, MPOL_DEFAULT, nullptr, 0UL) == 0;
}

TEST(Topology, InboxesLieOnTheReceiversNodeUnlessTheUserHasChosen) {
  if (!has_memory_policies()) GTEST_SKIP() << "the kernel refuses memory policies";
  Host host = pcie_server();
  in_bound_process([](int) {
    int preferring = count_inboxes("prefer:0");
    EXPECT_GE(preferring, 4);
    EXPECT_EQ(count_inboxes("default"), 0);
    unsigned long first_node = 1;
    ASSERT_EQ(syscall(SYS_set_mempolicy, MPOL_INTERLEAVE, &first_node, 64UL), 0);
    EXPECT_EQ(count_inboxes("interleave:0"), preferring);
  });
}

TEST(Topology, HostThatCannotBeReadStillWorks) {
  Host host(string("<?xml version=\"1.0\"?>\n<topology version=\"2.0\">\n<junk"));
  EXPECT_STREQ(host.failure, "hwloc cannot read it");
  in_bound_process([](int) {
    gpu unknown{};
    bus_id(3).copy(unknown.bus_id, GPU_BUS_ID_BYTES - 1);
    cpu_set_t cores;
    EXPECT_EQ(topo_nic_distance(unknown.bus_id, "eth0"), DISTANCE_SYS);
    EXPECT_EQ(topo_spot(&unknown).number, 0U);
    EXPECT_EQ(topo_node(&unknown), ANY_NODE);
    EXPECT_FALSE(topo_proxy_cores(&unknown, true, &cores));
    EXPECT_EQ(count_inboxes("prefer:0"), 0);
  });
}

}  // namespace
