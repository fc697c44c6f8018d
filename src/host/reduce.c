#include "host/reduce.h"

#include "host/cache.h"
#include "host/convert.h"

#ifdef __x86_64__
#include <cpuid.h>
#else
#include <fenv.h>
#endif

/* Accumulators for this many elements stay in the first-level cache while the sources pass by. */
enum { BLOCK = 512 };

SHARED bool divides(const struct reduction *r) {
  return r->completes && r->arithmetic->divides;
}

/* name_pair takes the usual case of two sources in one pass. */
#define PLAIN(name, element, accumulator)                                                        \
  SHARED void name##_pair(const struct reduction *r, enum fold fold) {                           \
    const struct arithmetic a = *r->arithmetic;                                                  \
    const element *left = r->sources[0];                                                         \
    const element *right = r->sources[1];                                                        \
    element *target = r->target;                                                                 \
    const float scales[] = {r->scales[0], r->scales[1]};                                         \
    const size_t count = r->bytes / sizeof(element);                                             \
    EACH(i, count) {                                                                             \
      accumulator total = name##_fold(fold, name##_enter(left[i], a.flip, scales[0]),            \
                                      name##_enter(right[i], a.flip, scales[1]));                \
      target[i] = name##_leave(total, a.flip, a.sign);                                           \
    }                                                                                            \
  }                                                                                              \
  SHARED void name##_block(const struct reduction *r, enum fold fold, enum simd simd, size_t at, \
                           size_t count) {                                                       \
    (void)simd;                                                                                  \
    const struct arithmetic a = *r->arithmetic;                                                  \
    alignas(CACHE_LINE) accumulator totals[BLOCK];                                               \
    const element *source = (const element *)r->sources[0] + at;                                 \
    float scale = r->scales[0];                                                                  \
    EACH(i, count) totals[i] = name##_enter(source[i], a.flip, scale);                           \
    for (uint32_t s = 1; s < r->count; s++) {                                                    \
      source = (const element *)r->sources[s] + at;                                              \
      scale = r->scales[s];                                                                      \
      EACH(i, count) {                                                                           \
        totals[i] = name##_fold(fold, totals[i], name##_enter(source[i], a.flip, scale));        \
      }                                                                                          \
    }                                                                                            \
    if (divides(r)) EACH(i, count) totals[i] = name##_average(totals[i], &a);                    \
    element *target = (element *)r->target + at;                                                 \
    EACH(i, count) target[i] = name##_leave(totals[i], a.flip, a.sign);                          \
  }

/* These formats are converted a group at a time, and are floats in between. A whole group of halves
 * stays in registers. The 8-bit formats need memory, which is slow to read back at once. */
#define CONVERTED(name, element, group)                                                          \
  SHARED void name##_group(const struct reduction *r, enum fold fold, enum simd simd, size_t at, \
                           size_t count) {                                                       \
    const struct arithmetic a = *r->arithmetic;                                                  \
    alignas(CACHE_LINE) float totals[group];                                                     \
    alignas(CACHE_LINE) float next[group];                                                       \
    convert_from_##name(simd, totals, (const element *)r->sources[0] + at, count);               \
    float scale = r->scales[0];                                                                  \
    EACH(i, count) totals[i] = f32_enter(totals[i], 0, scale);                                   \
    for (uint32_t s = 1; s < r->count; s++) {                                                    \
      convert_from_##name(simd, next, (const element *)r->sources[s] + at, count);               \
      scale = r->scales[s];                                                                      \
      EACH(i, count) totals[i] = f32_fold(fold, totals[i], f32_enter(next[i], 0, scale));        \
    }                                                                                            \
    if (divides(r)) EACH(i, count) totals[i] = name##_average(totals[i], &a);                    \
    EACH(i, count) totals[i] = f32_leave(totals[i], 0, a.sign);                                  \
    convert_to_##name(simd, (element *)r->target + at, totals, count);                           \
  }                                                                                              \
  SHARED void name##_block(const struct reduction *r, enum fold fold, enum simd simd, size_t at, \
                           size_t count) {                                                       \
    for (; count >= group; at += group, count -= group) name##_group(r, fold, simd, at, group);  \
    if (count > 0) name##_group(r, fold, simd, at, count);                                       \
  }

#define PLAIN_FORMATS(X)     \
  X(i8, uint8_t, uint8_t)    \
  X(i32, uint32_t, uint32_t) \
  X(i64, uint64_t, uint64_t) \
  X(f32, float, float)       \
  X(f64, double, double)     \
  X(bf16, uint16_t, float)

PLAIN_FORMATS(PLAIN)
CONVERTED(f16, uint16_t, 64)
CONVERTED(e4m3, uint8_t, CONVERT_MOST)
CONVERTED(e5m2, uint8_t, CONVERT_MOST)

/* Says whether that was the case. */
SHARED bool reduce_if_pair(const struct reduction *r, enum fold fold) {
  if (r->count != 2 || divides(r)) return false;
  switch (r->arithmetic->number) {
#define X(name, element, accumulator) \
  case NUMBER_##name: name##_pair(r, fold); return true;
    PLAIN_FORMATS(X)
#undef X
    default: return false;
  }
}

SHARED void reduce_with(const struct reduction *r, enum fold fold, enum simd simd) {
  if (reduce_if_pair(r, fold)) return;
  switch (r->arithmetic->number) {
#define X(name, element, accumulator)                                                \
  case NUMBER_##name:                                                                \
    for (size_t at = 0, count = r->bytes / sizeof(element); at < count; at += BLOCK) \
      name##_block(r, fold, simd, at, smaller(BLOCK, count - at));                   \
    break;
    NUMBER_FORMATS(X)
#undef X
    default: break;
  }
}

SHARED void reduce(const struct reduction *reduction, enum simd simd) {
  switch (reduction->arithmetic->fold) {
    case FOLD_ADD: reduce_with(reduction, FOLD_ADD, simd); break;
    case FOLD_MULTIPLY: reduce_with(reduction, FOLD_MULTIPLY, simd); break;
    default: reduce_with(reduction, FOLD_LEAST, simd); break;
  }
}

static void reduce_portable(const struct reduction *reduction) {
  reduce(reduction, SIMD_PORTABLE);
}

#ifdef __x86_64__

FOR_AVX2 static void reduce_avx2(const struct reduction *reduction) {
  reduce(reduction, SIMD_AVX2);
}

FOR_AVX512 static void reduce_avx512(const struct reduction *reduction) {
  reduce(reduction, SIMD_AVX512);
}

reduce_function *reduce_choose(enum simd widest) {
  bool has_avx512 = __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
                    __builtin_cpu_supports("avx512vl");
  unsigned unused, features = 0;
  __get_cpuid(1, &unused, &unused, &features, &unused);
  if (!(features & bit_F16C)) return reduce_portable;
  if (widest >= SIMD_AVX512 && has_avx512) return reduce_avx512;
  return widest >= SIMD_AVX2 && __builtin_cpu_supports("avx2") ? reduce_avx2 : reduce_portable;
}

/* The register alone is far cheaper to read than the whole of <fenv.h>'s environment. */
void reduce_run(reduce_function *function, const struct reduction *reduction) {
  const unsigned standard = _MM_MASK_MASK;
  unsigned callers = _mm_getcsr();
  bool differs = (callers & ~(unsigned)_MM_EXCEPT_MASK) != standard;
  if (differs) _mm_setcsr(standard);
  function(reduction);
  if (differs) _mm_setcsr(callers);
}

#else

reduce_function *reduce_choose(enum simd widest) {
  (void)widest;
  return reduce_portable;
}

void reduce_run(reduce_function *function, const struct reduction *reduction) {
  fenv_t callers;
  fegetenv(&callers);
  fesetenv(FE_DFL_ENV);
  function(reduction);
  fesetenv(&callers);
}

#endif

/* `target` has room up to the next multiple of 8 bytes. */
void reduce_by_factor(reduce_function *function, const struct task *task, char *target,
                      const char *input, size_t bytes) {
  uint64_t factors =
      factor_repeated(&task->factor, type_bytes(signature_call(task->signature).type));
  for (size_t at = 0; at < bytes; at += sizeof factors)
    memcpy(target + at, &factors, sizeof factors);
  struct arithmetic product = task->arithmetic;
  product.fold = FOLD_MULTIPLY;
  reduce_run(function, &(struct reduction){.arithmetic = &product,
                                           .target = target,
                                           .bytes = bytes,
                                           .count = 2,
                                           .sources = {input, target},
                                           .scales = {1, 1}});
}
