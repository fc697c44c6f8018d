#include "base/settings_table.h"

#include <sys/socket.h>

#include "base/clock.h"
#include "base/log.h"

#define FIELD(field, kind) .offset = offsetof(struct settings, field), .type = &setting_##kind
#define CONFIG(field) .config_name = #field, .config_offset = offsetof(ncclConfig_t, field)
#define CONFIG_TEXT(field) CONFIG(field), .config_is_text = true
#define WORD(word, meaning) {.name = (word), .value = (meaning)}
#define SYNONYM(word, meaning) {.name = (word), .value = (meaning), .synonym = true}
#define WORDS(...)                         \
  .words = (const struct setting_word[]) { \
    __VA_ARGS__, {0}                       \
  }

#define KIB INT64_C(1024)
#define MIB (1024 * KIB)
#define GIB (1024 * MIB)
#define YEAR (SECOND * 3600 * 24 * 365)

#define SWITCH_WORDS                                                                            \
  WORD("0", 0), WORD("1", 1), WORD("false", 0), WORD("true", 1), WORD("off", 0), WORD("on", 1), \
      WORD("no", 0), WORD("yes", 1), SYNONYM("n", 0), SYNONYM("y", 1)
#define SWITCH WORDS(SWITCH_WORDS)
/* NCCL's 2 leaves the choice to the library, and so asks for nothing. */
#define REQUEST .type = &setting_request, WORDS(SWITCH_WORDS, WORD("2", 0), WORD("auto", 0))
#define NO_FOLDER WORDS(SWITCH_WORDS, WORD("none", 0), WORD(SETTING_AUTO_FOLDER, 1))
#define NAMED_REQUEST .type = &setting_named_request
#define DISTANCE(name) WORD(#name, DISTANCE_##name)
#define DISTANCES                                                                                 \
  WORDS(DISTANCE(LOC), DISTANCE(NVL), DISTANCE(PIX), DISTANCE(PXB), DISTANCE(PHB), DISTANCE(SYS), \
        SYNONYM("NVB", DISTANCE_NVL), SYNONYM("C2C", DISTANCE_NVL), SYNONYM("P2C", DISTANCE_PXB), \
        SYNONYM("PXN", DISTANCE_PXB), WORD("0", DISTANCE_LOC), WORD("1", DISTANCE_PIX),           \
        WORD("2", DISTANCE_PXB), WORD("3", DISTANCE_PHB), WORD("4", DISTANCE_SYS))
#define FAMILIES                                                                       \
  WORDS(WORD("auto", AF_UNSPEC), WORD("AF_INET", AF_INET), WORD("AF_INET6", AF_INET6), \
        SYNONYM("AF_UNSPEC", AF_UNSPEC), SYNONYM("IPv4", AF_INET), SYNONYM("IPv6", AF_INET6))
#define UNSET_BY_DEFAULT WORDS(WORD("auto", -1), SYNONYM("-1", -1)), .preset = "auto"
#define SUBSYSTEM(name) WORD(#name, LOG_##name)
#define LEVEL(name) WORD(#name, DEBUG_##name)
#define LEVEL_BIT(name) WORD(#name, 1 << DEBUG_##name)
#define LEVEL_BITS                                                                                \
  WORDS(LEVEL_BIT(VERSION), LEVEL_BIT(WARN), LEVEL_BIT(INFO), LEVEL_BIT(ABORT), LEVEL_BIT(TRACE), \
        WORD("ALL", UINT32_MAX), SYNONYM("NONE", 0), SYNONYM("ERROR", 1 << DEBUG_WARN),           \
        SYNONYM("ATTN", 1 << DEBUG_WARN))

/* The order and number of the agreed settings are part of the wire format. */
/* clang-format off */
const struct setting settings_table[] = {
  {.names = {"NCCL_ALGO"}, FIELD(algorithms, algorithms), .preset = "all", .agreed = true,
   .help = "The algorithms that a call may use."},

  {.names = {"NCCL_PROTO"}, FIELD(protocols, protocols), .preset = "all", .agreed = true,
   .help = "The protocols that a call may use."},

  {.names = {"NCCL_BUFFSIZE"}, FIELD(buffer_bytes, size), .low = 16 * KIB, .high = GIB,
   WORDS(WORD("auto", 0)), .preset = "auto", .agreed = true,
   .help = "An upper bound on a link's FIFO, which has 4 slots."},

  {.names = {"NCCL_CHUNK_SIZE"}, FIELD(chunk_bytes, size), .low = 4 * KIB, .high = 8 * MIB,
   WORDS(WORD("auto", 0)), .preset = "auto", .agreed = true,
   .help = "An upper bound on one slot of a link's FIFO."},

  {.names = {"NCCL_MIN_NCHANNELS", "NCCL_MIN_CTAS", "NCCL_MIN_NRINGS"}, CONFIG(minCTAs),
   FIELD(min_channels, bound), .low = 1, .high = MAX_CHANNELS, .merge = MERGE_LARGEST,
   .config_rival = "NCCL_MIN_CTAS", .preset = "1", .agreed = true,
   .help = "The fewest channels. Of several minima the largest holds; it yields to the maximum. "
           "Only NCCL_MIN_CTAS replaces the config's."},

  {.names = {"NCCL_MAX_NCHANNELS", "NCCL_MAX_CTAS", "NCCL_MAX_NRINGS"}, CONFIG(maxCTAs),
   FIELD(max_channels, bound), .low = 1, .high = MAX_CHANNELS, .merge = MERGE_SMALLEST,
   .config_rival = "NCCL_MAX_CTAS", .preset = "64", .agreed = true,
   .help = "The most channels. Of several maxima the smallest holds. Only NCCL_MAX_CTAS replaces "
           "the config's."},

  {.names = {"NCCL_P2P_NET_CHUNKSIZE"}, FIELD(net_chunk_bytes, size), .low = KIB, .high = GIB,
   .preset = "128K", .agreed = true,
   .help = "The chunk size of send and receive between hosts, held within 4 KiB to 4 MiB."},

  {.names = {"LOCKSTEP_CHECK"}, FIELD(check, choice), .preset = "calls", .agreed = true,
   WORDS(WORD("calls", CHECK_CALLS), WORD("data", CHECK_DATA)),
   .help = "What is checked. Calls always are. `data` adds a checksum to all that crosses a link, "
           "and names a link that damages it. That is slower: calls use Simple whatever NCCL_PROTO "
           "says, none runs in place on windows, and a GPU rank takes up to 96 MiB more."},

  {.names = {"LOCKSTEP_DEVICE"}, FIELD(device, choice), .preset = "auto",
   WORDS(WORD("auto", DEVICE_AUTO), WORD("host", DEVICE_HOST), WORD("gpu", DEVICE_GPU),
         SYNONYM("cpu", DEVICE_HOST), SYNONYM("cuda", DEVICE_GPU)),
   .help = "Where this rank runs. `auto` takes a GPU if one is visible, and host memory if not."},

  {.names = {"LOCKSTEP_SIMD"}, FIELD(simd, choice), .preset = "avx512",
   WORDS(WORD("portable", SIMD_PORTABLE), WORD("avx2", SIMD_AVX2), WORD("avx512", SIMD_AVX512)),
   .help = "The widest vectors that a host rank uses, if the processor has them."},

  {.names = {"NCCL_IGNORE_CPU_AFFINITY"}, FIELD(ignores_affinity, flag), SWITCH, .preset = "off",
   .help = "Lets a GPU rank's proxy thread run on any core near its GPU, and not only on those of "
           "them that the thread which calls init may use."},

  {.names = {"NCCL_P2P_DISABLE"}, FIELD(p2p_disabled, flag), SWITCH, .preset = "off",
   .help = "Keeps this rank's links from mapping a peer's GPU memory."},

  {.names = {"NCCL_P2P_LEVEL"}, FIELD(p2p_level, choice), .preset = "SYS", .high = 4,
   DISTANCES,
   .help = "The farthest GPU whose memory this rank's links may map: none, one over NVLink, behind "
           "one PCIe switch or several, on the same NUMA node, or any. The numbers leave out NVL. "
           "Only GPUs that the process can see are measured. Without hwloc, those that NVLink "
           "does not join count as SYS."},

  {.names = {"NCCL_SHM_DISABLE"}, FIELD(shm_disabled, flag), SWITCH, .preset = "off",
   .help = "Keeps this rank's links from using shared host memory."},

  {.names = {"NCCL_WIN_ENABLE"}, FIELD(windows, flag), SWITCH, .preset = "on",
   .help = "Lets peers map this rank's windows. Off makes every window a hint, on all ranks."},

  {.names = {"LOCKSTEP_FALLBACK"}, FIELD(fallback, flag), SWITCH, .preset = "on",
   .help = "Lets a link that fails at connect give way to the next transport, with a warning."},

  {.names = {"NCCL_GRAPH_MIXING_SUPPORT"}, FIELD(graph_mixing, flag), SWITCH, .preset = "on",
   .help = "Keeps the order between graph replays and direct calls on one communicator."},

  {.names = {"NCCL_COMM_BLOCKING"}, CONFIG(blocking), FIELD(blocking, flag), SWITCH, .preset = "on",
   .help = "Off lets calls return `ncclInProgress` where they would wait for other ranks."},

  {.names = {"LOCKSTEP_TIMEOUT"}, FIELD(timeout, duration), .low = MILLISECOND, .high = YEAR,
   WORDS(WORD("off", NEVER), SYNONYM("never", NEVER), SYNONYM("none", NEVER), SYNONYM("0", NEVER)),
   .preset = "off",
   .help = "How long init, or any call, waits for a late rank before that is an error. A GPU "
           "call's wait begins when its kernel does. 0 means `off`."},

  {.names = {"LOCKSTEP_GRACE"}, FIELD(grace, duration), .low = 0, .high = YEAR,
   WORDS(WORD("auto", -1), WORD("off", NEVER), SYNONYM("never", NEVER)), .preset = "auto",
   .help = "How long a failed GPU call holds its stream before it traps. `auto` is 10 s after a "
           "disagreement and 15 minutes after a lost peer."},

  {.names = {"LOCKSTEP_REPORTS"}, FIELD(reports, folder), NO_FOLDER, .preset = SETTING_AUTO_FOLDER,
   .help = "Where a job that fails or waits long saves reports for `lockstep status`. `auto` "
           "is `$XDG_STATE_HOME/lockstep`, or else `~/.local/state/lockstep`."},

  {.names = {"LOCKSTEP_TRACE"}, FIELD(trace, folder), NO_FOLDER, .preset = "off",
   .help = "Where each rank records its calls, for `lockstep trace`."},

  {.names = {"NCCL_NET"}, CONFIG_TEXT(netName), FIELD(network, choice), .preset = "auto",
   WORDS(WORD("auto", NETWORK_AUTO), WORD("IB", NETWORK_IB), WORD("Socket", NETWORK_SOCKET)),
   .help = "The network between hosts. IB is InfiniBand or RoCE, and fails where `auto` would fall "
           "back to Socket, which is TCP."},

  {.names = {"NCCL_IB_DISABLE"}, FIELD(verbs.disabled, flag), SWITCH, .preset = "off",
   .help = "Keeps this rank's links from using InfiniBand and RoCE."},

  {.names = {"NCCL_IB_HCA"}, FIELD(verbs.devices, text),
   .help = "The RDMA devices to choose from, written as for NCCL_SOCKET_IFNAME. Each may end in "
           "`:port`."},

  {.names = {"NCCL_IB_GID_INDEX"}, FIELD(verbs.gid_index, number), .high = 255, UNSET_BY_DEFAULT,
   .help = "The RoCE address to use, in place of the one that fits the peer's best."},

  {.names = {"NCCL_IB_ROCE_VERSION_NUM"}, FIELD(verbs.roce_version, choice), .preset = "2",
   WORDS(WORD("1", 1), WORD("2", 2)),
   .help = "The version of RoCE, unless NCCL_IB_GID_INDEX is set."},

  {.names = {"NCCL_IB_ADDR_FAMILY"}, FIELD(verbs.family, choice), FAMILIES, .preset = "auto",
   .help = "Restricts RoCE to IPv4 or to IPv6, unless NCCL_IB_GID_INDEX is set."},

  {.names = {"NCCL_IB_ADDR_RANGE"}, FIELD(verbs.range, text),
   .help = "Restricts RoCE to a subnet like `10.0.0.0/16`, unless NCCL_IB_GID_INDEX is set."},

  {.names = {"NCCL_IB_PKEY"}, FIELD(verbs.pkey_index, number), .high = 65535, .preset = "0",
   .help = "The index of the partition key in the port's table."},

  {.names = {"NCCL_IB_SL"}, FIELD(verbs.service_level, number), .high = 15, UNSET_BY_DEFAULT,
   .help = "The service level of what this rank sends. `auto` is the config's class or 0."},

  {.names = {"NCCL_IB_TC"}, FIELD(verbs.traffic_class, number), .high = 255, UNSET_BY_DEFAULT,
   .help = "The traffic class of what this rank sends: on RoCE, 4 times the DSCP plus the ECN bits. "
           "`auto` is the config's class or 0."},

  {CONFIG(trafficClass), FIELD(verbs.config_class, number), .high = 255, UNSET_BY_DEFAULT,
   .help = "The service level on InfiniBand, and the traffic class on RoCE."},

  {.names = {"NCCL_IB_TIMEOUT"}, FIELD(verbs.timeout, number), .high = 31, .saturates = true,
   .preset = "20",
   .help = "A NIC waits 4.096 microseconds times 2 to this power for an acknowledgement. 0 waits "
           "for ever."},

  {.names = {"NCCL_IB_RETRY_CNT"}, FIELD(verbs.retries, number), .high = 7, .saturates = true,
   .preset = "7", .help = "How often a NIC sends a packet again before the link fails."},

  {.names = {"NCCL_IB_QPS_PER_CONNECTION"}, FIELD(verbs.queue_pairs, number), .low = 1,
   .high = MAX_QUEUE_PAIRS, .saturates = true, .preset = "1",
   .help = "Queue pairs for each link and NIC, which switches may route apart. A link takes the "
           "larger of its ends' wishes."},

  {.names = {"NCCL_IB_PCI_RELAXED_ORDERING"}, FIELD(verbs.relaxed_ordering, flag), .preset = "on",
   WORDS(SWITCH_WORDS, SYNONYM("2", 1), SYNONYM("auto", 1)),
   .help = "Lets PCIe reorder a NIC's writes to host memory, where the NIC can."},

  {.names = {"NCCL_NET_GDR_LEVEL", "NCCL_IB_GDR_LEVEL"}, FIELD(verbs.gpudirect_level, choice),
   DISTANCES, .preset = "PXB", .high = 4,
   .help = "The farthest NIC that may write to this rank's GPU memory. LOC turns GPUDirect off."},

  {.names = {"NCCL_DMABUF_ENABLE"}, FIELD(verbs.dmabuf, flag), SWITCH, .preset = "on",
   .help = "Lets GPUDirect try dma-buf before the nvidia_peermem module."},

  {.names = {"NCCL_IBVERBS_LIB"}, FIELD(verbs.library, text),
   .help = "The file to load in place of `libibverbs.so.1`. A process loads only one."},

  {.names = {"NCCL_SOCKET_IFNAME"}, FIELD(socket_interfaces, text),
   .help = "Prefixes of the interfaces to use, separated by commas. A leading `^` excludes them "
           "instead, and a leading `=` (or `^=`) takes whole names."},

  {.names = {"NCCL_SOCKET_FAMILY"}, FIELD(socket_family, choice), .preset = "auto",
   FAMILIES,
   .help = "Restricts sockets to IPv4 or to IPv6."},

  {.names = {"LOCKSTEP_PORTS"}, FIELD(ports, ports), .preset = "any",
   .help = "The TCP ports at which this process may listen, besides that of NCCL_COMM_ID. "
           "`docs/networks.md` says how many a job needs."},

  {.names = {"NCCL_HOSTID"}, FIELD(host_id, text),
   .help = "Replaces the host's identity. Ranks whose values differ are on different hosts."},

  {.names = {"NCCL_COMM_ID"}, FIELD(comm_id, text),
   .help = "`ipv4:port`, `[ipv6]:port` or `host:port` where rank 0 listens, so that ranks need "
           "not share a unique id."},

  {.names = {"LOCKSTEP_SECRET"}, FIELD(secret, text), .secret = true,
   .help = "With NCCL_COMM_ID, what a rank must know to join. Without it the port is open to "
           "anyone until all ranks have met."},

  {.names = {"LOCKSTEP_ANNOUNCE"}, FIELD(announces, flag), SWITCH, .preset = "off",
   .help = "Makes each process print, at its first init, that this library serves it, and warn "
           "if it uses another NCCL too. `lockstep run` sets it."},

  {.names = {"LOCKSTEP_ANNOUNCE_FILE"}, FIELD(announce_file, text),
   .help = "A file of the user's, which must exist, that gets the same for `lockstep run` to read."},

  {CONFIG_TEXT(commName), FIELD(comm_name, text),
   .help = "The communicator's name in messages."},

  {.names = {"NCCL_DEBUG"}, FIELD(debug.level, choice), .preset = "NONE",
   WORDS(LEVEL(NONE), LEVEL(VERSION), LEVEL(WARN), LEVEL(INFO), LEVEL(ABORT), LEVEL(TRACE),
         SYNONYM("OFF", DEBUG_NONE), SYNONYM("0", DEBUG_NONE), SYNONYM("ERROR", DEBUG_WARN),
         SYNONYM("WARNING", DEBUG_WARN), SYNONYM("ATTN", DEBUG_WARN),
         SYNONYM("DEBUG", DEBUG_INFO)),
   .help = "How much to log. Errors and warnings go to stderr at every level."},

  {.names = {"NCCL_DEBUG_LEVELS"}, FIELD(debug.added_levels, set), LEVEL_BITS,
   .help = "Raises NCCL_DEBUG to the highest of these."},

  {.names = {"NCCL_DEBUG_SUBSYS"}, FIELD(debug.subsystems, set), .preset = "INIT,BOOTSTRAP,ENV",
   WORDS(SUBSYSTEM(INIT), SUBSYSTEM(COLL), SUBSYSTEM(P2P), SUBSYSTEM(SHM), SUBSYSTEM(NET),
         SUBSYSTEM(GRAPH), SUBSYSTEM(TUNING), SUBSYSTEM(ENV), SUBSYSTEM(ALLOC), SUBSYSTEM(CALL),
         SUBSYSTEM(PROXY), SUBSYSTEM(NVLS), SUBSYSTEM(BOOTSTRAP), SUBSYSTEM(REG),
         SUBSYSTEM(PROFILE), SUBSYSTEM(RAS), WORD("ALL", UINT32_MAX), SYNONYM("DESTROY", 0),
         SYNONYM("ALLOC_HOST", 0), SYNONYM("NONE", 0)),
   .help = "The subsystems that log at INFO."},

  {.names = {"NCCL_DEBUG_FILE"}, FIELD(debug.file, text),
   .help = "A file for the log in place of stdout, from WARN up. `%h` is the host, `%p` the pid."},

  {.names = {"NCCL_DEBUG_TIMESTAMP_LEVELS"}, FIELD(debug.timestamp_levels, set), .preset = "WARN",
   LEVEL_BITS, .may_be_empty = true,
   .help = "The levels whose lines start with the time. Empty means none."},

  {.names = {"NCCL_DEBUG_TIMESTAMP_FORMAT"}, FIELD(debug.timestamp_format, text),
   .preset = "[%F %T] ", .keeps_spaces = true, .may_be_empty = true,
   .help = "The time's format for strftime, with `%1f` to `%9f` for fractions and `_` for a space."},

  /* Requests for what Lockstep lacks. The help is the line that answers them. */
  {.names = {"NCCL_NVLS_ENABLE"}, REQUEST,
   .help = "Lockstep has no NVLS and uses OneShot and TwoShot in its place."},

  {.names = {"NCCL_COLLNET_ENABLE"}, CONFIG(collnetEnable), REQUEST,
   .help = "Lockstep has no CollNet and uses Ring and Tree between hosts in its place."},

  {.names = {"NCCL_PAT_ENABLE"}, REQUEST,
   .help = "Lockstep has no PAT and uses Ring and Tree in its place."},

  {.names = {"NCCL_MNNVL_ENABLE"}, REQUEST,
   .help = "Lockstep has no NVLink between hosts and uses the network in its place."},

  {.names = {"NCCL_LAUNCH_ORDER_IMPLICIT"}, REQUEST,
   .help = "Lockstep does not order launches across communicators, and leaves room on the GPU for "
           "their kernels to run side by side instead."},

  {.names = {"NCCL_TOPO_FILE", "NCCL_GRAPH_FILE"}, NAMED_REQUEST,
   .help = "Lockstep reads no topology file of NCCL's, and asks hwloc and the driver instead. "
           "HWLOC_XMLFILE can name one in hwloc's format."},

  {.names = {"NCCL_TUNER_PLUGIN"}, NAMED_REQUEST,
   .help = "Lockstep loads no tuner and uses its own cost model in its place."},

  {.names = {"NCCL_NET_PLUGIN", "NCCL_GIN_PLUGIN", "NCCL_RMA_PLUGIN"}, NAMED_REQUEST,
   .help = "Lockstep loads no network plugin and uses its own verbs or TCP in its place."},

  {.names = {"NCCL_PROFILER_PLUGIN"}, NAMED_REQUEST,
   .help = "Lockstep loads no profiler plugin. NCCL_DEBUG=INFO with NCCL_DEBUG_SUBSYS=COLL logs "
           "each call."},

  {.names = {"NCCL_ENV_PLUGIN"}, NAMED_REQUEST,
   .help = "Lockstep loads no settings plugin and reads the environment and nccl.conf in its place."},

  {.type = NULL},
};
/* clang-format on */
