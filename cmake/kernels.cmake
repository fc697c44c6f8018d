# Compiles the kernels to a fatbin, which the library embeds and hands to the driver. CMake's own
# CUDA support would link the CUDA runtime and C++'s.

# Machine code for each plain number, and PTX, which newer GPUs compile at init, for "-virtual".
set(LOCKSTEP_CUDA_ARCHS "75-virtual;90" CACHE STRING "GPU architectures, such as 80;90;75-virtual")

# -fmad=false keeps the GPU's bits equal to the host's. C++20 is nvcc's newest. It would refuse a GCC
# that is newer than itself, though for a fatbin that only preprocesses.
set(nvcc ${CUDAToolkit_NVCC_EXECUTABLE} -std=c++20 -allow-unsupported-compiler -fmad=false
  -DLOCKSTEP_NO_CUDA_HEADERS -I${PROJECT_SOURCE_DIR}/include -I${PROJECT_SOURCE_DIR}/src)
set(nvcc_flags -O3 -Xfatbin=-compress-all --threads 0 --split-compile 0)
foreach(arch IN LISTS LOCKSTEP_CUDA_ARCHS)
  if(arch MATCHES "^([0-9]+)-virtual$")
    list(APPEND nvcc_flags -gencode=arch=compute_${CMAKE_MATCH_1},code=compute_${CMAKE_MATCH_1})
  else()
    list(APPEND nvcc_flags -gencode=arch=compute_${arch},code=sm_${arch})
  endif()
endforeach()
if(LOCKSTEP_WERROR)
  list(APPEND nvcc_flags --Werror=all-warnings)
endif()

set(kernels ${PROJECT_SOURCE_DIR}/src/device/kernels.cu)
set(fatbin ${PROJECT_BINARY_DIR}/kernels.fatbin)
add_custom_command(OUTPUT ${fatbin}
  COMMAND ${nvcc} ${nvcc_flags} -fatbin -MMD -MF ${fatbin}.d -o ${fatbin} ${kernels}
  DEPENDS ${kernels} DEPFILE ${fatbin}.d
  COMMENT "Compiling the kernels for ${LOCKSTEP_CUDA_ARCHS}" VERBATIM)

# Takes a second where the fatbin takes minutes.
add_custom_target(check_kernels
  COMMAND ${nvcc} -ccbin ${CMAKE_C_COMPILER} -arch=compute_75 -ptx --fdevice-syntax-only
    --Werror=all-warnings -o /dev/null ${kernels}
  COMMENT "Checking the kernels' source for the oldest architecture" VERBATIM)

string(REPLACE ";" " " archs_in_words "${LOCKSTEP_CUDA_ARCHS}")
set_source_files_properties(src/device/fatbin.c PROPERTIES
  OBJECT_DEPENDS ${fatbin} COMPILE_DEFINITIONS LOCKSTEP_FATBIN="${fatbin}")
set_source_files_properties(src/device/module.c PROPERTIES
  COMPILE_DEFINITIONS LOCKSTEP_CUDA_ARCHS="${archs_in_words}")
