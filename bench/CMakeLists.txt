add_library(bench_common OBJECT
  buffers.c collectives.c costs.c device.c device_host.c fail.c kinds.c launch.c launch_env.c
  library.c measure.c options.c pattern.c progress.c report.c run.c sweep.c team.c)
find_package(Threads REQUIRED)
target_compile_definitions(bench_common PUBLIC _GNU_SOURCE)
target_include_directories(bench_common PUBLIC ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(bench_common PUBLIC nccl lockstep_warnings Threads::Threads ${CMAKE_DL_LIBS} m)

if(LOCKSTEP_CUDA)
  target_sources(bench_common PRIVATE device_gpu.c)
  target_compile_definitions(bench_common PRIVATE BENCH_CUDA)
  # Static, so that the programs start on a machine without CUDA.
  target_link_libraries(bench_common PUBLIC CUDA::cudart_static)
else()
  target_compile_definitions(bench_common PUBLIC LOCKSTEP_NO_CUDA_HEADERS)
endif()

# One program for each row of the table in collectives.c.
add_custom_target(benchmarks)
foreach(collective
    all_reduce broadcast reduce all_gather reduce_scatter alltoall gather scatter sendrecv pingpong)
  add_executable(${collective}_perf main.c)
  target_compile_definitions(${collective}_perf PRIVATE BENCH_COLLECTIVE="${collective}")
  target_link_libraries(${collective}_perf PRIVATE bench_common)
  # RPATH, unlike RUNPATH, wins over NVIDIA's library in LD_LIBRARY_PATH.
  target_link_options(${collective}_perf PRIVATE LINKER:--disable-new-dtags)
  set_target_properties(${collective}_perf PROPERTIES BUILD_RPATH_USE_ORIGIN ON)
  add_dependencies(benchmarks ${collective}_perf)
endforeach()
