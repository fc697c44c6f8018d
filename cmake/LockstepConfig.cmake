# find_package(Lockstep) gives Lockstep::nccl. NCCL::nccl is the same, unless the project has found
# another NCCL before.
include("${CMAKE_CURRENT_LIST_DIR}/LockstepTargets.cmake")
if(NOT TARGET NCCL::nccl)
  add_library(NCCL::nccl INTERFACE IMPORTED)
  set_target_properties(NCCL::nccl PROPERTIES INTERFACE_LINK_LIBRARIES Lockstep::nccl)
endif()
