cmake_minimum_required(VERSION 3.25)
project(pliant VERSION 0.1.0 LANGUAGES C CXX)

option(PLIANT_TESTS "Build the C++ tests" OFF)
option(PLIANT_PYTHON "Build the Python module" ON)
option(PLIANT_GLOO "Use Gloo between processes, if it is installed" ON)
option(PLIANT_RUNTIME_ONLY "Build only what runs saved programs: no LLVM, no Python" OFF)
set(PLIANT_LIBRARY "" CACHE FILEPATH "Build only the Python module, for this library of another build")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
find_package(Threads REQUIRED)

include(cmake/Language.cmake)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
# The interpreter is the tests' oracle, so the compiler may not fuse its products into its sums.
add_compile_options(${warnings}
                    -ffp-contract=off -fno-semantic-interposition -ffunction-sections -fdata-sections
                    $<$<CXX_COMPILER_ID:GNU>:-Wno-unknown-pragmas> $<$<CXX_COMPILER_ID:GNU>:-Wno-attributes>)

include(cmake/Layers.cmake)
include(cmake/Ptx.cmake)

if(PLIANT_LIBRARY)
  add_library(pliant SHARED IMPORTED)
  set_target_properties(pliant PROPERTIES IMPORTED_LOCATION ${PLIANT_LIBRARY})
  target_include_directories(pliant INTERFACE src)
  include(cmake/PythonModule.cmake)
  return()
endif()

# Each layer may use only those that it lists, and what they use.
add_subdirectory(src/support)
pliant_layer(shape HOT USES support)
add_subdirectory(src/program)
pliant_layer(runtime HOT USES program PRECOMPILE runtime/program.h)
target_link_libraries(pliant_runtime PUBLIC ${CMAKE_DL_LIBS})
pliant_layer(library HOT USES runtime)
add_subdirectory(src/capi)
if(NOT PLIANT_RUNTIME_ONLY)
  pliant_layer(ir HOT USES shape PRECOMPILE ir/ir.h)
  pliant_layer(import USES ir PRECOMPILE import/ops/op_context.h)
  pliant_layer(passes USES ir PRECOMPILE ir/rewrite.h passes/common/axes.h)
  pliant_layer(kernel USES ir)
  add_subdirectory(src/codegen)
  add_subdirectory(src/compiler)
  pliant_layer(profile USES compiler)
  pliant_layer(tune HOT USES profile PRECOMPILE program/program.h)
  add_subdirectory(src/cluster)
  pliant_layer(pjrt HOT USES tune cluster)
  include(cmake/FrontDoors.cmake)
endif()

if(PLIANT_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
