# What `cmake --install`, the tarball and the wheel hold. Every path in it is relative, so the folder
# can be moved. The command looks for the library in ../lib, so that name is the same on all systems.
include(CMakePackageConfigHelpers)

# Under /usr/local, the library would replace NVIDIA's for every program on the machine.
if(CMAKE_INSTALL_PREFIX_INITIALIZED_TO_DEFAULT)
  set_property(CACHE CMAKE_INSTALL_PREFIX PROPERTY VALUE /opt/lockstep)
endif()
set(LOCKSTEP_BUNDLED_LICENSES "" CACHE PATH "A folder with the licences of what is linked statically")

install(TARGETS nccl EXPORT Lockstep LIBRARY DESTINATION lib INCLUDES DESTINATION include)
install(DIRECTORY include/ DESTINATION include)
if(TARGET lockstep)
  install(TARGETS lockstep RUNTIME DESTINATION bin)
  # Otherwise CMake pads the RPATH with an empty entry, which means the working directory.
  set_target_properties(lockstep PROPERTIES BUILD_WITH_INSTALL_RPATH ON)
elseif(SKBUILD)
  message(FATAL_ERROR "The wheel holds the lockstep command, which needs libjansson.a (libjansson-dev)")
endif()

install(FILES README.md CHANGELOG.md LICENSE DESTINATION share/lockstep)
install(DIRECTORY docs examples DESTINATION share/lockstep PATTERN __pycache__ EXCLUDE)
if(LOCKSTEP_BUNDLED_LICENSES)
  install(DIRECTORY ${LOCKSTEP_BUNDLED_LICENSES}/ DESTINATION share/lockstep/licenses)
endif()

# Projects that ask for NCCL by name are told the release whose interface nccl.h follows.
file(STRINGS include/nccl.h nccl_version REGEX "^#define NCCL_(MAJOR|MINOR|PATCH) ")
list(TRANSFORM nccl_version REPLACE "[^0-9]" "")
list(JOIN nccl_version . nccl_version)

function(lockstep_install_package name version)
  set(made ${PROJECT_BINARY_DIR}/package)
  string(TOLOWER ${name} module)
  configure_file(cmake/lockstep.pc.in ${made}/${module}.pc @ONLY)
  write_basic_package_version_file(${made}/${name}ConfigVersion.cmake
    VERSION ${version} COMPATIBILITY SameMajorVersion)
  install(FILES ${made}/${module}.pc DESTINATION lib/pkgconfig)
  install(FILES cmake/${name}Config.cmake ${made}/${name}ConfigVersion.cmake
    DESTINATION lib/cmake/${name})
endfunction()

lockstep_install_package(Lockstep ${PROJECT_VERSION})
lockstep_install_package(NCCL ${nccl_version})
install(EXPORT Lockstep NAMESPACE Lockstep:: FILE LockstepTargets.cmake DESTINATION lib/cmake/Lockstep)
