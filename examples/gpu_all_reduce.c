/* One thread sums an array across all GPUs, a rank on each. Where there is only one, two ranks
 * share it, which NCCL would refuse. */
#include <cuda_runtime.h>
#include <nccl.h>
#include <stdio.h>
#include <stdlib.h>

enum { MOST_RANKS = 16, COUNT = 1000 };

static void check(ncclResult_t result) {
  if (result == ncclSuccess) return;
  fprintf(stderr, "%s\n", ncclGetErrorString(result)); /* Lockstep has printed the cause */
  exit(1);
}

static void check_cuda(cudaError_t result) {
  if (result == cudaSuccess) return;
  fprintf(stderr, "CUDA: %s\n", cudaGetErrorString(result));
  exit(1);
}

int main(void) {
  int gpus = 0;
  check_cuda(cudaGetDeviceCount(&gpus));
  int ranks = gpus < 2 ? 2 : gpus < MOST_RANKS ? gpus : MOST_RANKS;

  int devices[MOST_RANKS];
  cudaStream_t streams[MOST_RANKS];
  void *buffers[MOST_RANKS];
  float values[COUNT];
  for (int rank = 0; rank < ranks; rank++) {
    devices[rank] = rank % gpus;
    for (int i = 0; i < COUNT; i++) values[i] = (float)(rank + 1);
    check_cuda(cudaSetDevice(devices[rank]));
    check_cuda(cudaStreamCreate(&streams[rank]));
    check_cuda(cudaMalloc(&buffers[rank], sizeof values));
    check_cuda(cudaMemcpy(buffers[rank], values, sizeof values, cudaMemcpyHostToDevice));
  }
  ncclComm_t comms[MOST_RANKS];
  check(ncclCommInitAll(comms, ranks, devices));

  /* A thread that calls for several ranks puts their calls in a group. */
  check(ncclGroupStart());
  for (int rank = 0; rank < ranks; rank++) {
    check(ncclAllReduce(buffers[rank], buffers[rank], COUNT, ncclFloat, ncclSum, comms[rank],
                        streams[rank]));
  }
  check(ncclGroupEnd());

  for (int rank = 0; rank < ranks; rank++) {
    check_cuda(cudaStreamSynchronize(streams[rank]));
    check_cuda(cudaMemcpy(values, buffers[rank], sizeof values, cudaMemcpyDeviceToHost));
    printf("rank %d of %d has the sum %g\n", rank, ranks, values[COUNT - 1]);
  }
  for (int rank = 0; rank < ranks; rank++) {
    check(ncclCommDestroy(comms[rank]));
    check_cuda(cudaFree(buffers[rank]));
    check_cuda(cudaStreamDestroy(streams[rank]));
  }
  return 0;
}
