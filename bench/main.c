/* The benchmark of the collective named by BENCH_COLLECTIVE; docs/benchmarks.md is its manual. */
#include <stdlib.h>

#include "run.h"

int main(int argc, char **argv) {
  Options options = options_parse(argc, argv);
  Verdict verdict = run_benchmark(collectives_find(BENCH_COLLECTIVE), &options);
  return verdict.passed ? EXIT_SUCCESS : EXIT_FAILURE;
}
