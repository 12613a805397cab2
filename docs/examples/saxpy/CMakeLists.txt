# A small HIP project: `cargo xtask cmake docs/examples/saxpy`.
cmake_minimum_required(VERSION 3.21)
project(saxpy LANGUAGES CXX)

# One code object for each GPU, for hipModuleLoad. These need clang and no SDK.
foreach(gfx IN LISTS CMAKE_HIP_ARCHITECTURES)
  set(object "${CMAKE_CURRENT_BINARY_DIR}/saxpy-${gfx}.hsaco")
  add_custom_command(
    OUTPUT "${object}"
    COMMAND "${CMAKE_HIP_COMPILER}" -x hip --offload-device-only --no-gpu-bundle-output
            "--offload-arch=${gfx}" -nogpuinc -nogpulib -O3 -mcode-object-version=5
            "${CMAKE_CURRENT_SOURCE_DIR}/saxpy.hip" -o "${object}"
    DEPENDS saxpy.hip
    VERBATIM)
  list(APPEND objects "${object}")
endforeach()
add_custom_target(code_objects ALL DEPENDS ${objects})
install(FILES ${objects} DESTINATION share)

# With an SDK, also a program that holds the kernel for every GPU, and runs it.
if(EXISTS "${ROCM_PATH}/lib/cmake/hip-lang")
  enable_language(HIP)
  add_executable(saxpy main.hip)
  install(TARGETS saxpy)
endif()
