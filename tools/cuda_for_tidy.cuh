/* tools/lint includes this in place of the CUDA toolkit's headers, so that it needs no toolkit.
 * It declares what the kernels use; add to it when they use more. */
#include <__clang_cuda_builtin_vars.h>

#define __CUDACC__ 1
#define __host__ __attribute__((host))
#define __device__ __attribute__((device))
#define __global__ __attribute__((global))
#define __shared__ __attribute__((shared))
#define __constant__ __attribute__((constant))
#define __launch_bounds__(...) __attribute__((launch_bounds(__VA_ARGS__)))
#define __forceinline__ inline __attribute__((always_inline))
#define __noinline__ __attribute__((noinline))
#define __grid_constant__

struct alignas(8) uint2 {
  unsigned x, y;
};
struct alignas(16) uint4 {
  unsigned x, y, z, w;
};
__device__ uint2 make_uint2(unsigned x, unsigned y);
__device__ uint4 make_uint4(unsigned x, unsigned y, unsigned z, unsigned w);

template <typename T>
__device__ T __ldca(const T *address);
template <typename T>
__device__ T __ldcg(const T *address);
template <typename T>
__device__ T __ldcs(const T *address);
template <typename T>
__device__ void __stcs(T *address, T value);
template <typename T>
__device__ void __stwb(T *address, T value);

template <typename A, typename B>
__device__ decltype(A() + B()) min(A a, B b);
template <typename A, typename B>
__device__ decltype(A() + B()) max(A a, B b);

__device__ void *memcpy(void *target, const void *source, __SIZE_TYPE__ bytes);
__device__ float fminf(float a, float b);
__device__ float fmaxf(float a, float b);
__device__ float fmin(float a, float b);
__device__ float fmax(float a, float b);
__device__ double fmin(double a, double b);
__device__ double fmax(double a, double b);
__device__ int __ffs(int bits);
__device__ int __popc(unsigned bits);
__device__ unsigned __funnelshift_r(unsigned low, unsigned high, unsigned shift);
__device__ unsigned long long atomicAdd(unsigned long long *address, unsigned long long value);
__device__ unsigned atomicExch(unsigned *address, unsigned value);
__device__ unsigned atomicInc(unsigned *address, unsigned limit);
__device__ int __all_sync(unsigned mask, int predicate);
__device__ int __any_sync(unsigned mask, int predicate);
__device__ unsigned __shfl_sync(unsigned mask, unsigned value, int lane);
__device__ unsigned __isGlobal(const void *address);
__device__ unsigned __ballot_sync(unsigned mask, int predicate);
__device__ unsigned long long __shfl_xor_sync(unsigned mask, unsigned long long value, int lanes);
__device__ int __syncthreads_and(int predicate);
__device__ int __syncthreads_or(int predicate);
__device__ void __syncwarp(unsigned mask = ~0U);
__device__ void __threadfence_system();
__device__ void __nanosleep(unsigned nanoseconds);
[[noreturn]] __device__ void __trap();
