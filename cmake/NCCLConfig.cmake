# find_package(NCCL), for projects that do not know of Lockstep.
include("${CMAKE_CURRENT_LIST_DIR}/../Lockstep/LockstepConfig.cmake")
get_target_property(NCCL_INCLUDE_DIRS Lockstep::nccl INTERFACE_INCLUDE_DIRECTORIES)
set(NCCL_LIBRARIES Lockstep::nccl)
