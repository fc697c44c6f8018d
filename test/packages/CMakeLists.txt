# The examples once more, with our warnings and for the linter.
link_libraries(lockstep_warnings)
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)
add_link_options(LINKER:--disable-new-dtags)
add_subdirectory(${PROJECT_SOURCE_DIR}/examples examples)

add_test(NAME Packages.AnInstalledFolderWorksAfterAMove
  COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check-install ${PROJECT_BINARY_DIR})
set_tests_properties(Packages.AnInstalledFolderWorksAfterAMove PROPERTIES TIMEOUT 300 COST 5)

if(TARGET gpu_all_reduce)
  add_test(NAME GpuExamples.AllReduce
    COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check-gpu-example $<TARGET_FILE:gpu_all_reduce>)
  set_tests_properties(GpuExamples.AllReduce PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 300)
endif()
