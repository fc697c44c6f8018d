if(NOT TARGET lockstep)
  message(FATAL_ERROR "The tests need libjansson-dev")
endif()
find_package(Python3 3.8 REQUIRED COMPONENTS Interpreter)
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)

# Another libnccl.so.2, and a program that is bound to it as PyTorch is to its wheel's.
add_library(other_nccl SHARED other_nccl.c)
target_include_directories(other_nccl PUBLIC ${PROJECT_SOURCE_DIR}/include)
target_compile_definitions(other_nccl PUBLIC LOCKSTEP_NO_CUDA_HEADERS PRIVATE _GNU_SOURCE)
target_link_libraries(other_nccl PRIVATE Threads::Threads)
set_target_properties(other_nccl PROPERTIES OUTPUT_NAME nccl SOVERSION 2
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/test/other)
add_executable(pinned_client pinned_client.c)
target_link_libraries(pinned_client PRIVATE other_nccl lockstep_warnings ${CMAKE_DL_LIBS})
target_link_options(pinned_client PRIVATE LINKER:--disable-new-dtags)

add_executable(judge_links judge_links.c
  "$<FILTER:$<TARGET_OBJECTS:lockstep>,INCLUDE,/(links|links_report|findings|command|json|terminal)\\.c>")
target_include_directories(judge_links PRIVATE ${PROJECT_SOURCE_DIR}/tools/lockstep)
target_include_directories(judge_links SYSTEM PRIVATE ${JANSSON_INCLUDE_DIR})
target_link_libraries(judge_links PRIVATE lockstep_modules ${JANSSON_LIBRARY})
add_dependencies(judge_links lockstep)

# One test for each file, since most cases take less time than Python's start.
file(GLOB suites CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} test_*.py)
foreach(suite ${suites})
  string(REGEX REPLACE "^test_(.*)\\.py$" "Command.\\1" name ${suite})
  add_test(NAME ${name} COMMAND Python3::Interpreter -B -m unittest ${suite}
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties(${name} PROPERTIES ENVIRONMENT BUILD=${PROJECT_BINARY_DIR} TIMEOUT 600)
endforeach()
