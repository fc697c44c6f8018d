/* The test cases are compiled once, without a sanitizer, and call these in place of atomic
 * instructions. This file is compiled in each build, so TSan sees the order that they give. */
#include <stdint.h>

/* The compiler keeps these names for itself, and lets only the assembler define them. */
#define DEFINE(result, name, bytes, ...)                                           \
  result call_##name##_##bytes(__VA_ARGS__) __asm__("__atomic_" #name "_" #bytes); \
  result call_##name##_##bytes(__VA_ARGS__)

#define UPDATE(name, builtin, word, bytes)                     \
  DEFINE(word, name, bytes, word *at, word value, int order) { \
    return builtin(at, value, order);                          \
  }

#define ATOMICS(word, bytes)                                                         \
  DEFINE(word, load, bytes, const word *at, int order) {                             \
    return __atomic_load_n(at, order);                                               \
  }                                                                                  \
  DEFINE(void, store, bytes, word *at, word value, int order) {                      \
    __atomic_store_n(at, value, order);                                              \
  }                                                                                  \
  DEFINE(bool, compare_exchange, bytes, word *at, word *seen, word value, int order, \
         int otherwise) {                                                            \
    return __atomic_compare_exchange_n(at, seen, value, false, order, otherwise);    \
  }                                                                                  \
  UPDATE(exchange, __atomic_exchange_n, word, bytes)                                 \
  UPDATE(fetch_add, __atomic_fetch_add, word, bytes)                                 \
  UPDATE(fetch_sub, __atomic_fetch_sub, word, bytes)                                 \
  UPDATE(fetch_and, __atomic_fetch_and, word, bytes)                                 \
  UPDATE(fetch_or, __atomic_fetch_or, word, bytes)

ATOMICS(uint8_t, 1)
ATOMICS(uint16_t, 2)
ATOMICS(uint32_t, 4)
ATOMICS(uint64_t, 8)
