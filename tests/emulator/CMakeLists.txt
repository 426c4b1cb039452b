# The PTX emulator, as a stand-in for libcuda.so.1. It is built without the product: see README.md.
cmake_minimum_required(VERSION 3.25)
project(emulator LANGUAGES CXX)

set(CUDA_ROOT "" CACHE PATH "The folder that has NVIDIA's include/cuda.h, bin/nvcc and bin/ptxas")
if(NOT EXISTS ${CUDA_ROOT}/include/cuda.h)
  message(FATAL_ERROR "CUDA_ROOT is `${CUDA_ROOT}`, which has no include/cuda.h")
endif()
find_package(Threads REQUIRED)

include(../../cmake/Language.cmake)
# The host must round each operation just as the PTX says.
add_compile_options(-O2 -ffp-contract=off -fno-math-errno -fno-semantic-interposition ${warnings})
include_directories(${PROJECT_SOURCE_DIR})
include_directories(SYSTEM ${CUDA_ROOT}/include)

# With fmt compiled in, the library also loads on a machine that lacks it.
add_library(fmt_library OBJECT ../../src/support/fmt_library.cpp)

file(GLOB sources CONFIGURE_DEPENDS support/*.cpp ptx/*.cpp machine/*.cpp isa/*.cpp driver/*.cpp)
add_library(cuda SHARED ${sources})
set(exports ${PROJECT_SOURCE_DIR}/driver/libcuda.map)
set_target_properties(cuda PROPERTIES SOVERSION 1 LINK_DEPENDS ${exports})
target_link_libraries(cuda PRIVATE fmt_library Threads::Threads ${CMAKE_DL_LIBS})
# The thread that runs host functions may outlive a dlclose.
target_link_options(cuda PRIVATE LINKER:--version-script=${exports},-z,nodelete,-z,defs)
target_precompile_headers(
  cuda PRIVATE <algorithm> <array> <chrono> <cmath> <condition_variable> <deque> <functional> <list>
  <map> <memory> <mutex> <optional> <string> <unordered_map> <variant> <vector> <cuda.h>
  <fmt/format.h> <fmt/ranges.h>)

add_subdirectory(xla)
add_subdirectory(tests EXCLUDE_FROM_ALL)
