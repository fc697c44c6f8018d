# A project that was written for NCCL.
cmake_minimum_required(VERSION 3.20)
project(AsksForNccl LANGUAGES C)

find_package(NCCL 2.18 REQUIRED)
if(NOT EXISTS "${NCCL_INCLUDE_DIRS}/nccl.h" OR NOT NCCL_LIBRARIES)
  message(FATAL_ERROR "NCCL_INCLUDE_DIRS or NCCL_LIBRARIES is wrong")
endif()
add_executable(host_all_reduce "${EXAMPLES}/host_all_reduce.c")
target_link_libraries(host_all_reduce PRIVATE NCCL::nccl)
