# Any build compiles the targets. Only the one that `run` makes links them, with libFuzzer.
foreach(name stage census errands frames handshake meeting notes offer settings unique_id visit)
  add_library(fuzz_${name}_object OBJECT ${name}.c)
  target_link_libraries(fuzz_${name}_object PRIVATE lockstep_objects)
  if(NOT LOCKSTEP_FUZZ OR name STREQUAL stage)
    continue()
  endif()
  add_executable(fuzz_${name} ${version_source} ${transports_source})
  target_link_libraries(fuzz_${name} PRIVATE fuzz_${name}_object fuzz_stage_object lockstep_objects)
  target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer
    LINKER:--wrap=connect,--wrap=getaddrinfo,--wrap=clock_gettime,--wrap=poll,--wrap=epoll_wait)
  list(APPEND fuzzers fuzz_${name})
endforeach()

if(LOCKSTEP_FUZZ)
  # This build leaves out the rest of that folder.
  set(comm ${PROJECT_SOURCE_DIR}/src/comm)
  target_sources(fuzz_census PRIVATE ${comm}/census.c ${comm}/rdma.c ${comm}/warned.c)
  target_sources(fuzz_errands PRIVATE ${comm}/family.c)
  target_link_options(fuzz_errands PRIVATE LINKER:--wrap=gate_accept,--wrap=bootstrap_create_id_on
    LINKER:--wrap=thread_start,--wrap=pthread_join,--wrap=pthread_detach,--wrap=desk_hold)
  target_link_options(fuzz_notes PRIVATE
    LINKER:--wrap=thread_start,--wrap=desk_hold,--wrap=porter_serve)
  # Its search for misspellings would take most of the time.
  set_source_files_properties(${PROJECT_SOURCE_DIR}/src/base/settings_review.c
    TARGET_DIRECTORY lockstep_objects PROPERTIES COMPILE_OPTIONS "-O2;-fno-sanitize-coverage=trace-cmp")
  add_custom_target(fuzzers DEPENDS ${fuzzers})
endif()
