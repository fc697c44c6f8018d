enable_language(CXX)
find_package(GTest REQUIRED)
find_package(Threads REQUIRED)
include(GoogleTest)

set(CMAKE_CXX_STANDARD 23)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
# A build folder must work after it is copied to a machine with a GPU, whose libstdc++ may be older.
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)
if(NOT LOCKSTEP_SANITIZE)
  add_link_options($<$<LINK_LANGUAGE:CXX>:-static-libstdc++>)
endif()
# In C++, gcc's -Wconversion leaves signs alone. This makes clang's do the same.
target_compile_options(lockstep_warnings INTERFACE $<$<COMPILE_LANGUAGE:CXX>:-Wno-sign-conversion>)

# The same library, speaking another version of the wire format.
lockstep_add_library(nccl_other_wire)
target_sources(nccl_other_wire PRIVATE ${version_source} ${transports_source})
target_compile_definitions(nccl_other_wire PRIVATE LOCKSTEP_TEST_WIRE_VERSION=999)
set_target_properties(nccl_other_wire PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/test)

# The same library, with transports that lose or damage what is written.
lockstep_add_library(nccl_faulty)
target_sources(nccl_faulty PRIVATE ${version_source} doubles/faulty_transports.c)
set_target_properties(nccl_faulty PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/test)

# The same library, in which one allocation or system call fails.
lockstep_add_library(nccl_scarce)
target_sources(nccl_scarce PRIVATE ${version_source} ${transports_source} doubles/scarce_system.c)
file(STRINGS doubles/scarce_system.c scarce REGEX "^SCARCE\\(")
list(TRANSFORM scarce REPLACE "^SCARCE\\(([a-z0-9_]+).*" "LINKER:--wrap=\\1")
target_link_options(nccl_scarce PRIVATE ${scarce} LINKER:--wrap=epoll_ctl)
set_target_properties(nccl_scarce PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/test)

if(NOT LOCKSTEP_VERBS)
  message(FATAL_ERROR "The tests need libibverbs-dev")
endif()
add_library(verbs_stand_in SHARED doubles/verbs_devices.c doubles/verbs_queues.c doubles/verbs_regions.c)
target_compile_definitions(verbs_stand_in PRIVATE _GNU_SOURCE)
target_link_libraries(verbs_stand_in PRIVATE lockstep_warnings Threads::Threads ${CMAKE_DL_LIBS})

# The same library, in which host ranks use GPUDirect.
lockstep_add_library(nccl_host_inbox)
target_sources(nccl_host_inbox PRIVATE ${version_source} ${transports_source} doubles/host_inbox.c)
target_link_options(nccl_host_inbox PRIVATE LINKER:--wrap=gpu_inbox_maker)
set_target_properties(verbs_stand_in nccl_host_inbox PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/test)

add_library(header_alone OBJECT abi/header_in_c.c abi/header_in_cxx.cc)
target_include_directories(header_alone PRIVATE ${PROJECT_SOURCE_DIR}/include)
target_compile_options(header_alone PRIVATE -pedantic-errors)
target_link_libraries(header_alone PRIVATE lockstep_warnings)

# Optimising googletest's macros takes long and gains nothing.
add_library(test_settings INTERFACE)
target_include_directories(test_settings INTERFACE . ${PROJECT_SOURCE_DIR}/include)
target_compile_definitions(test_settings INTERFACE LOCKSTEP_NO_CUDA_HEADERS)
target_compile_options(test_settings INTERFACE $<$<COMPILE_LANGUAGE:CXX>:-O0>)
target_link_libraries(test_settings INTERFACE
  lockstep_warnings GTest::gtest Threads::Threads ${CMAKE_DL_LIBS})

# The cases are all of api_tests that needs no CUDA. They know only nccl.h, so a sanitizer's build
# takes them from a plain one, and spends its time on the library.
set(LOCKSTEP_API_CASES "" CACHE FILEPATH "The libapi_cases.a of another build: see test/sanitize")
if(LOCKSTEP_API_CASES)
  add_library(api_cases STATIC IMPORTED)
  set_target_properties(api_cases PROPERTIES IMPORTED_LOCATION ${LOCKSTEP_API_CASES})
else()
  file(GLOB case_sources CONFIGURE_DEPENDS *_test.cc support/*.cc)
  list(FILTER case_sources EXCLUDE REGEX "/(gpu_[a-z_]*_test|gpu|no_gpu)\\.cc$")
  add_library(api_cases STATIC ${case_sources})
  target_link_libraries(api_cases PRIVATE test_settings)
  target_compile_definitions(api_cases PRIVATE
    OTHER_WIRE_LIBRARY="lib/test/$<TARGET_FILE_NAME:nccl_other_wire>")
  target_compile_options(api_cases PRIVATE -fno-inline-atomics) # see support/atomics.c
  target_precompile_headers(api_cases PRIVATE <gtest/gtest.h>)
  # Only these handle bulk data.
  set_source_files_properties(support/call.cc support/reference.cc PROPERTIES
    COMPILE_OPTIONS "-O2;-ffp-contract=off" SKIP_PRECOMPILE_HEADERS ON)
endif()

add_executable(api_tests support/atomics.c)
target_link_libraries(api_tests PRIVATE
  $<LINK_LIBRARY:WHOLE_ARCHIVE,api_cases> nccl header_alone test_settings)
# RPATH, unlike RUNPATH, wins over another libnccl.so.2 in LD_LIBRARY_PATH.
target_link_options(api_tests PRIVATE LINKER:--disable-new-dtags)
add_dependencies(api_tests nccl_other_wire nccl_faulty nccl_scarce benchmarks lockstep)

if(LOCKSTEP_CUDA)
  file(GLOB gpu_sources CONFIGURE_DEPENDS gpu_*_test.cc)
  target_sources(api_tests PRIVATE ${gpu_sources} support/gpu.cc)
  target_link_libraries(api_tests PRIVATE CUDA::cudart_static)

  # Once a process has opened it, its soname makes it pass for the driver.
  add_library(failing_driver SHARED doubles/failing_driver.c)
  target_include_directories(failing_driver PRIVATE
    ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
  target_include_directories(failing_driver SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
  target_compile_definitions(failing_driver PRIVATE LOCKSTEP_CUDA=1 LOCKSTEP_NO_CUDA_HEADERS)
  target_link_libraries(failing_driver PRIVATE lockstep_warnings)
  target_link_options(failing_driver PRIVATE LINKER:-soname,libcuda.so.1)
  set_target_properties(failing_driver PROPERTIES NO_SONAME ON
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/test)
  add_dependencies(api_tests failing_driver)
else()
  target_sources(api_tests PRIVATE support/no_gpu.cc)
endif()

file(GLOB samples CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} environments/* stored/*/*)
foreach(file ${samples})
  configure_file(${file} ${PROJECT_BINARY_DIR}/share/${file} COPYONLY)
endforeach()

# Each job has a deadline of its own. This one is for the test process.
gtest_discover_tests(api_tests NO_PRETTY_VALUES DISCOVERY_TIMEOUT 60
  PROPERTIES TIMEOUT 1000 LABELS gtest)

add_dependencies(api_tests verbs_stand_in nccl_host_inbox)

# Tests that run once more between hosts (support/spread.h). The guest is slow, so it has fewer, and
# none that is timed.
string(JOIN : in_guest Host/Collectives.*/2RanksSocket HostSignature.Differing* HostLoss.*That*
  HostAbort.Releases* HostTransferFault.*Named)
string(JOIN : between_hosts Host/Collectives.*/8RanksShm Host/AllReduce.*/2RanksSocket
  HostHierarchy.FourHostsOfTwo HostTransfer.Sizes* HostSignature.* HostDisagreement.OneOddRoot*
  HostLoss.* HostAbort.Releases* HostTransferFault.*Named HostCycle.SendsThatOnlyWait*
  HostVerdict.NoRankIsSpecial* HostVerdict.SendThatNobody* HostStatus.LateRank*)
foreach(network namespaces verbs)
  add_test(NAME BetweenHosts.CollectiveAndFaultTestsPass/${network}
    COMMAND api_tests --gtest_filter=${between_hosts})
  set_tests_properties(BetweenHosts.CollectiveAndFaultTestsPass/${network} PROPERTIES
    ENVIRONMENT TEST_NETWORK=${network} SKIP_RETURN_CODE 77 TIMEOUT 1000 COST 10)
endforeach()

# It starts first, and uses the processors while the other slow tests sleep.
add_test(NAME SlowSoftRoce.VerbsTestsPassInAGuest WORKING_DIRECTORY ${PROJECT_BINARY_DIR}
  COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/with-soft-roce sh -c
    "TEST_NETWORK=verbs bin/api_tests --gtest_filter='${in_guest}' &&
     bin/api_tests --gtest_filter='HostVerbs.*'")
set_tests_properties(SlowSoftRoce.VerbsTestsPassInAGuest PROPERTIES
  SKIP_RETURN_CODE 77 TIMEOUT 900 COST 100)

# The benchmark checks MPI's results too, so a whole row shows that the adapter works.
find_package(MPI COMPONENTS C QUIET)
if(MPI_FOUND)
  add_library(over_mpi OBJECT ${PROJECT_SOURCE_DIR}/bench/over_mpi.c)
  target_include_directories(over_mpi PRIVATE ${PROJECT_SOURCE_DIR}/include)
  target_compile_definitions(over_mpi PRIVATE LOCKSTEP_NO_CUDA_HEADERS)
  target_compile_options(over_mpi PRIVATE -Wno-unused-parameter)
  target_link_libraries(over_mpi PRIVATE MPI::MPI_C lockstep_warnings)
  cmake_path(GET MPIEXEC_EXECUTABLE PARENT_PATH mpi_programs)
  add_test(NAME Bench.ComparesWithMpi COMMAND ${PROJECT_SOURCE_DIR}/bench/vs-mpi ${mpi_programs}/..
    calls -b 32K -e 32K -n 3 --repeats 1)
  set_tests_properties(Bench.ComparesWithMpi PROPERTIES ENVIRONMENT BUILD=${PROJECT_BINARY_DIR}
    PASS_REGULAR_EXPRESSION "at once \\| [0-9.]+ \\| [0-9.]+ at 32 KiB" TIMEOUT 300 COST 5)
endif()

file(GLOB unit_sources CONFIGURE_DEPENDS unit/*.cc)
add_executable(unit_tests ${unit_sources} ${version_source} ${transports_source})
target_link_libraries(unit_tests PRIVATE lockstep_objects test_settings GTest::gtest_main)
target_precompile_headers(unit_tests PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:<gtest/gtest.h$<ANGLE-R>>")
add_dependencies(unit_tests verbs_stand_in)
gtest_discover_tests(unit_tests NO_PRETTY_VALUES DISCOVERY_TIMEOUT 60
  PROPERTIES TIMEOUT 120 LABELS gtest ENVIRONMENT NCCL_SOCKET_IFNAME=lo)
