#include "device/courier.h"

#include <stdlib.h>
#include <string.h>

#include "device/arguments.h"
#include "device/courier_arguments.h"
#include "device/fit.h"
#include "device/ledger.h"
#include "device/module.h"
#include "device/order.h"
#include "os/gpu_memory.h"

/* Each table is four times the one before. A graph may still use an outgrown one, and freeing would
 * wait for the GPU, so all are kept. The communicator's launches run in turn, so they can share. */
enum { FIRST_TABLE_BYTES = 256 << 10, TABLE_COUNT = 8 };
enum { EXPRESS_BLOCK_BYTES = 2 << 10 };

struct device_courier {
  const struct module *module;
  CUfunction kernel;
  CUfunction express;
  CUfunction upload;
  struct order *order;
  uint32_t most_blocks;
  uint32_t block_limit; /* of those as large as a collective's, as the express's are */
  uint32_t launches;    /* that the proxy has had to serve */
  size_t bytes;
  void *tables[TABLE_COUNT];
  struct courier_arguments arguments;
  struct ledger ledger; /* only the checked kernel has this parameter */
};

ncclResult_t device_courier_open(struct device_courier **courier,
                                 const struct courier_setup *setup) {
  struct device_courier *made = *courier = calloc(1, sizeof *made);
  if (!made) return error_system("cannot allocate memory");
  TRY(module_get(&made->module));
  CUDA_TRY(cuModuleGetFunction, &made->kernel, made->module->image,
           setup->checks_data ? "lockstep_courier_checked" : "lockstep_courier");
  if (setup->checks_data) TRY(ledger_open(&made->ledger, setup->kept, 0, &made->bytes));
  CUDA_TRY(cuModuleGetFunction, &made->upload, made->module->image, "lockstep_courier_upload");
  CUDA_TRY(cuModuleGetFunction, &made->express, made->module->image, "lockstep_express");
  made->order = device_order(setup->device);
  uint32_t blocks =
      setup->block_limit * COURIER_BLOCKS_PER_MULTIPROCESSOR / BLOCKS_PER_MULTIPROCESSOR;
  made->block_limit = setup->block_limit;
  made->most_blocks =
      (uint32_t)smaller(blocks, setup->most_blocks ? setup->most_blocks : MAX_CHANNELS);
  TRY(gpu_memory_take(&made->tables[0], FIRST_TABLE_BYTES, &made->bytes));

  struct courier_arguments *arguments = &made->arguments;
  size_t bytes = sizeof *arguments->tally + setup->kept * sizeof *arguments->kept;
  TRY(gpu_memory_take((void **)&arguments->tally, bytes, &made->bytes));
  arguments->kept = (struct lane *)(arguments->tally + 1);
  arguments->status = setup->status;
  arguments->call = device_call_number(setup->device);
  memcpy(arguments->shapes, setup->shapes, sizeof arguments->shapes);
  return gpu_memory_zero(arguments->tally, bytes);
}

void device_courier_close(struct device_courier *courier) {
  gpu_memory_release(courier->arguments.tally);
  for (int i = 0; i < TABLE_COUNT; i++) gpu_memory_release(courier->tables[i]);
  ledger_close(&courier->ledger);
  free(courier);
}

size_t device_courier_bytes(const struct device_courier *courier) {
  return courier->bytes;
}

static ncclResult_t find_table(struct device_courier *courier, size_t bytes, char **table) {
  int index = 0;
  size_t capacity = FIRST_TABLE_BYTES;
  for (; capacity < bytes; index++) capacity *= 4;
  if (!courier->tables[index]) {
    TRY(gpu_memory_take(&courier->tables[index], capacity, &courier->bytes));
  }
  *table = courier->tables[index];
  return ncclSuccess;
}

static ncclResult_t upload(const struct device_courier *courier, char *target, const void *source,
                           size_t bytes, CUstream stream) {
  struct courier_upload part;
  void *parameters[] = {&part};
  for (size_t at = 0; at < bytes; at += sizeof part.part) {
    part.target = target + at;
    part.bytes = (uint32_t)smaller(bytes - at, sizeof part.part);
    memcpy(part.part, (const char *)source + at, part.bytes);
    TRY(module_launch(courier->module, courier->upload, 1, COURIER_WARPS, stream, parameters));
  }
  return ncclSuccess;
}

static ncclResult_t hand_over(struct device_courier *courier, const struct manifest *manifest,
                              CUstream stream) {
  struct courier_arguments *arguments = &courier->arguments;
  size_t routes = manifest->route_count * sizeof *manifest->routes;
  size_t parcels = manifest->parcel_count * sizeof *manifest->parcels;
  arguments->route_count = manifest->route_count;
  arguments->lanes = manifest->lanes;
  if (routes + parcels <= sizeof arguments->inline_table) {
    arguments->inline_bytes = (uint32_t)(routes + parcels);
    memcpy(arguments->inline_table, manifest->routes, routes);
    memcpy(arguments->inline_table + routes, manifest->parcels, parcels);
    return ncclSuccess;
  }
  char *table = NULL;
  TRY(find_table(courier, routes + parcels, &table));
  arguments->table = table;
  arguments->inline_bytes = 0;
  TRY(upload(courier, table, manifest->routes, routes, stream));
  return upload(courier, table + routes, manifest->parcels, parcels, stream);
}

/* After hand_over. The courier has a thread for each LL pair of the longest piece. The express has
 * a warp for each lane, and more blocks only where that shares out the bytes. */
static struct fit fit_transfers(const struct device_courier *courier,
                                const struct manifest *manifest) {
  uint64_t longest = 1;
  bool is_express = courier->arguments.inline_bytes > 0;
  for (uint32_t i = 0; i < manifest->parcel_count; i++) {
    longest = larger(longest, manifest->parcels[i].piece_bytes);
    is_express &= manifest->parcels[i].protocol == PROTOCOL_LL;
  }
  uint64_t most = smaller(manifest->lanes, courier->most_blocks);
  uint64_t least = divide_up(manifest->lanes, EXPRESS_WARPS);
  if (!is_express || least > smaller(most, courier->block_limit)) {
    return (struct fit){
        courier->kernel, (uint32_t)most,
        (uint32_t)smaller(divide_up(longest, (uint64_t)WARP * LL_PAIR_BYTES), COURIER_WARPS)};
  }
  most = smaller(most, courier->block_limit);
  uint64_t blocks = larger(least, smaller(most, manifest->lanes * longest / EXPRESS_BLOCK_BYTES));
  return (struct fit){courier->express, (uint32_t)blocks,
                      (uint32_t)divide_up(manifest->lanes, blocks) + 1};
}

ncclResult_t device_courier_launch(struct device_courier *courier, const struct manifest *manifest,
                                   struct proxy *proxy, cudaStream_t stream) {
  struct turn turn;
  TRY(order_before(courier->order, stream, manifest->summary, &turn));
  courier->arguments.summary = manifest->summary;
  courier->arguments.ticket = turn.ticket;
  TRY(hand_over(courier, manifest, stream));
  /* Odd, and so never zero. */
  courier->arguments.launch = proxy && !turn.is_captured ? 2 * courier->launches++ + 1 : 0;
  void *parameters[] = {&courier->arguments, &courier->ledger};
  struct fit fit = fit_transfers(courier, manifest);
  TRY(module_launch(courier->module, fit.kernel, fit.blocks, fit.warps, stream, parameters));
  if (proxy && turn.is_captured) proxy_expect_replays(proxy);
  if (proxy && !turn.is_captured) proxy_expect_transfers(proxy, courier->arguments.launch);
  return order_after(courier->order, turn);
}
