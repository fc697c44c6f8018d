# cmake -S . -B build -DCMAKE_PREFIX_PATH=/opt/lockstep && cmake --build build
cmake_minimum_required(VERSION 4.4)
project(LockstepExamples LANGUAGES C)

if(NOT TARGET NCCL::nccl)
  find_package(Lockstep REQUIRED)
endif()

add_executable(host_all_reduce host_all_reduce.c)
target_link_libraries(host_all_reduce PRIVATE NCCL::nccl)

find_package(CUDAToolkit QUIET)
if(CUDAToolkit_FOUND)
  add_executable(gpu_all_reduce gpu_all_reduce.c)
  target_link_libraries(gpu_all_reduce PRIVATE NCCL::nccl CUDA::cudart_static)
endif()
