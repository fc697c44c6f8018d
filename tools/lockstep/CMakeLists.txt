# Static, so that the program needs only libc wherever it is copied.
find_library(JANSSON_LIBRARY libjansson.a)
find_path(JANSSON_INCLUDE_DIR jansson.h)
if(NOT JANSSON_LIBRARY OR NOT JANSSON_INCLUDE_DIR)
  message(WARNING "No libjansson.a (libjansson-dev): building without the lockstep command")
  return()
endif()

# An archive gives the program only the modules that it uses, so it has no copy of the kernels.
add_library(lockstep_modules STATIC ${version_source} ${transports_source})
target_link_libraries(lockstep_modules PUBLIC lockstep_objects)

file(GLOB_RECURSE command_sources CONFIGURE_DEPENDS *.c)
add_executable(lockstep ${command_sources})
target_compile_definitions(lockstep PRIVATE LOCKSTEP_VERSION="${PROJECT_VERSION}")
target_include_directories(lockstep PRIVATE . ${PROJECT_SOURCE_DIR})
target_include_directories(lockstep SYSTEM PRIVATE ${JANSSON_INCLUDE_DIR} ${CUDAToolkit_INCLUDE_DIRS})
# nccl is first, so that the API is the shared library's and not the archive's. As a target, it would
# be moved behind bench_common.
target_link_libraries(lockstep PRIVATE $<TARGET_FILE:nccl> bench_common lockstep_modules ${JANSSON_LIBRARY})
# RPATH, unlike RUNPATH, wins over NVIDIA's library in LD_LIBRARY_PATH.
target_link_options(lockstep PRIVATE LINKER:--disable-new-dtags)
# `lockstep run` must start where LD_PRELOAD names an NCCL that lacks some of the functions.
target_link_options(lockstep PRIVATE LINKER:-z,lazy)
set_target_properties(lockstep PROPERTIES BUILD_RPATH_USE_ORIGIN ON INSTALL_RPATH "$ORIGIN/../lib")
