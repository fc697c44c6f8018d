// What the kernels for transfers share: where a lane is, and how they report to the monitor.
#pragma once

#include "device/courier_arguments.h"
#include "device/wait.cuh"

static __device__ __forceinline__ track courier_track(const courier_arguments &arguments,
                                                      const char *table, uint32_t lane) {
  const route *routes = reinterpret_cast<const route *>(table);
  uint32_t first = 0;
#pragma unroll 1
  for (uint32_t end = arguments.route_count; end - first > 1;) {
    uint32_t middle = (first + end) / 2;
    if (routes[middle].first_lane <= lane) {
      first = middle;
    } else {
      end = middle;
    }
  }
  return track_of(routes + first, reinterpret_cast<const parcel *>(routes + arguments.route_count),
                  arguments.shapes, lane - routes[first].first_lane);
}

static __device__ __forceinline__ lane &courier_kept(const courier_arguments &arguments,
                                                     const track &track) {
  return arguments.kept[track.route->first_kept + track.channel];
}

// After a long wait: tells the monitor of a lane that is stuck.
static __device__ __forceinline__ void courier_look(const courier_arguments &arguments, lane *lane,
                                                    const track *track) {
  lane_note_wait(lane, track, arguments.status, word_load(&arguments.tally->begun_blocks) == 0);
  transfer_fault fault = {};
  if (lane_find_fault(lane, track, arguments.status, &fault) &&
      atomicExch(&arguments.tally->has_fault, 1) == 0)
    status_note_transfer_fault(arguments.status, &fault);
}

// For one thread of each block.
static __device__ __forceinline__ void courier_note_start(const courier_arguments &arguments) {
  atomicInc(&arguments.tally->begun_blocks, gridDim.x - 1);
  if (blockIdx.x != 0) return;
  record *record = &arguments.status->record;
  record_start(record, &record->transfers,
               signature_for_slot(arguments.summary, *arguments.call, 0), arguments.ticket);
}

// For one thread of each block.
static __device__ __forceinline__ void courier_note_end(const courier_arguments &arguments) {
  if (arguments.launch &&
      atomicInc(&arguments.tally->finished_blocks, gridDim.x - 1) == gridDim.x - 1)
    word_store(&arguments.status->transfers_finished, arguments.launch);
}
