cmake_minimum_required(VERSION 4.4)
project(Lockstep VERSION 0.1.0 LANGUAGES C DESCRIPTION "Collective communication in place of NCCL")

if(CMAKE_C_COMPILER_ID STREQUAL GNU AND CMAKE_C_COMPILER_VERSION VERSION_LESS 16)
  message(FATAL_ERROR "Lockstep needs GCC 16 or later, and ${CMAKE_C_COMPILER} is "
    "${CMAKE_C_COMPILER_VERSION}. Name another with CC and CXX, in a new build folder.")
endif()

option(LOCKSTEP_CUDA "Build the GPU executor, if nvcc is there" ON)
option(LOCKSTEP_TESTS "Build the tests" OFF)
option(LOCKSTEP_FUZZ "Link the fuzz targets: see test/fuzz/run" OFF)
option(LOCKSTEP_WERROR "Treat warnings as errors" OFF)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

set(LOCKSTEP_SANITIZE "" CACHE STRING "Sanitizers for all host code, as -fsanitize takes them")
if(LOCKSTEP_SANITIZE)
  add_compile_options(-fsanitize=${LOCKSTEP_SANITIZE} -fno-sanitize-recover=all -g1
    -fno-omit-frame-pointer $<IF:$<BOOL:${LOCKSTEP_FUZZ}>,-O0,-O1>)
  add_link_options(-fsanitize=${LOCKSTEP_SANITIZE})
  # Each forced copy of a function gets checks of its own, which takes a minute to compile.
  set_source_files_properties(src/host/executor.c PROPERTIES COMPILE_DEFINITIONS always_inline=unused)
endif()

set(CMAKE_C_STANDARD 23)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

find_package(Threads REQUIRED)
if(LOCKSTEP_CUDA)
  find_package(CUDAToolkit 12.3 QUIET)
  if(NOT CUDAToolkit_FOUND OR NOT CUDAToolkit_NVCC_EXECUTABLE)
    message(STATUS "No nvcc of CUDA 12.3 or later: building for host memory only")
    set(LOCKSTEP_CUDA OFF)
  endif()
endif()

# Only the header: the library is opened at run time.
find_file(VERBS_HEADER infiniband/verbs.h)
if(VERBS_HEADER)
  file(STRINGS ${VERBS_HEADER} has_verbs REGEX "ibv_reg_dmabuf_mr")
endif()
if(has_verbs)
  set(LOCKSTEP_VERBS ON)
else()
  message(STATUS "No libibverbs-dev of rdma-core 34 or later: building without InfiniBand and RoCE")
endif()

add_library(lockstep_warnings INTERFACE)
target_compile_options(lockstep_warnings INTERFACE -Wall -Wextra -Wshadow -Wconversion
  "$<$<COMPILE_LANGUAGE:C>:-Wstrict-prototypes;-Wmissing-prototypes>"
  $<$<BOOL:${LOCKSTEP_WERROR}>:-Werror>)

file(GLOB sources CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} src/*/*.c)
# The tests link further libraries that differ in one of these files.
set(version_source ${PROJECT_SOURCE_DIR}/src/control/version.c)
set(transports_source ${PROJECT_SOURCE_DIR}/src/transport/list.c)
list(REMOVE_ITEM sources src/control/version.c src/transport/list.c)
if(LOCKSTEP_CUDA)
  include(cmake/kernels.cmake)
else()
  list(FILTER sources EXCLUDE REGEX "^src/(comm/launch|device/|os/cuda|os/gpu|transport/p2p)")
endif()

if(NOT LOCKSTEP_VERBS)
  list(FILTER sources EXCLUDE REGEX "^src/(os/ibverbs|transport/verbs)")
endif()

# These parse nothing, and take longest to compile.
if(LOCKSTEP_FUZZ)
  list(FILTER sources EXCLUDE REGEX "^src/(api|comm|host)/")
endif()

add_library(lockstep_objects OBJECT ${sources})
set_target_properties(lockstep_objects PROPERTIES
  POSITION_INDEPENDENT_CODE ON C_VISIBILITY_PRESET hidden)
target_include_directories(lockstep_objects PUBLIC include src)
target_compile_definitions(lockstep_objects PUBLIC
  $<$<COMPILE_LANGUAGE:C>:_GNU_SOURCE> LOCKSTEP_NO_CUDA_HEADERS LOCKSTEP_CUDA=$<BOOL:${LOCKSTEP_CUDA}>)
target_compile_definitions(lockstep_objects PUBLIC LOCKSTEP_VERBS=$<BOOL:${LOCKSTEP_VERBS}>)
# No fused multiply-add, so that all ranks get the same bits and make the same choices. Without
# traps, the compiler may vectorise the conversions' conditions.
target_compile_options(lockstep_objects PRIVATE -ffp-contract=off -fno-trapping-math)
if(NOT LOCKSTEP_CUDA)
  # Without optimisation too, functions that only a GPU rank reaches must be dropped.
  target_compile_options(lockstep_objects PRIVATE -ffunction-sections)
  target_link_options(lockstep_objects PUBLIC LINKER:--gc-sections)
endif()
target_link_libraries(lockstep_objects PUBLIC lockstep_warnings Threads::Threads ${CMAKE_DL_LIBS} m)
if(LOCKSTEP_CUDA)
  target_include_directories(lockstep_objects SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
endif()

# The system's hwloc is opened at run time, so only its header is needed. A release holds its own.
set(LOCKSTEP_HWLOC_ARCHIVE "" CACHE FILEPATH "A libhwloc.a to link, built with -fPIC")
target_link_libraries(lockstep_objects PUBLIC ${LOCKSTEP_HWLOC_ARCHIVE})
find_path(HWLOC_INCLUDE_DIR hwloc.h)
if(HWLOC_INCLUDE_DIR)
  target_include_directories(lockstep_objects SYSTEM PRIVATE ${HWLOC_INCLUDE_DIR})
else()
  message(STATUS "No hwloc.h: building without knowledge of the topology")
endif()
set_source_files_properties(src/topo/survey.c PROPERTIES COMPILE_DEFINITIONS
  "LOCKSTEP_HWLOC=$<BOOL:${HWLOC_INCLUDE_DIR}>;LOCKSTEP_HWLOC_LINKED=$<BOOL:${LOCKSTEP_HWLOC_ARCHIVE}>")

function(lockstep_add_library name)
  add_library(${name} SHARED)
  target_link_libraries(${name} PRIVATE lockstep_objects)
  target_include_directories(${name} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
  # nodelete: the thread behind an unused id may outlive a dlclose.
  target_link_options(${name} PRIVATE LINKER:--no-undefined LINKER:--as-needed LINKER:-z,nodelete
    LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/exports.map)
endfunction()

lockstep_add_library(nccl)
target_sources(nccl PRIVATE ${version_source} ${transports_source})
set_target_properties(nccl PROPERTIES SOVERSION 2)
add_library(NCCL::nccl ALIAS nccl)

add_subdirectory(bench)
add_subdirectory(tools/lockstep)
include(cmake/install.cmake)

if(LOCKSTEP_TESTS OR LOCKSTEP_FUZZ)
  add_subdirectory(test/fuzz)
endif()

if(LOCKSTEP_TESTS)
  enable_testing()
  add_subdirectory(test)
  add_subdirectory(test/models)
  add_subdirectory(test/packages)
  add_subdirectory(test/command)
  add_subdirectory(test/simulator)

  add_executable(settings_doc tools/settings_doc.c ${version_source} ${transports_source})
  target_link_libraries(settings_doc PRIVATE lockstep_objects)
  add_test(NAME Docs.SettingsPageMatchesTheTable
    COMMAND sh -c "\"$0\" | diff -u \"$1\" -" $<TARGET_FILE:settings_doc> ${PROJECT_SOURCE_DIR}/docs/settings.md)
endif()
