find_package(GTest REQUIRED)
include(GoogleTest)
pliant_share_headers(test_code OPTIONS -O0 -fPIC
                     HEADERS gmock/gmock.h gtest/gtest.h ir/ir.h program/program.h)
target_link_libraries(test_code PRIVATE GTest::gmock)

# pliant_test(name layer) makes <name>_test from tests/<name>. It links that layer alone, so a layer
# that reaches past those that it may use fails to link.
function(pliant_test name layer)
  file(GLOB sources CONFIGURE_DEPENDS ${name}/*.cpp ${name}/cpu/*.cpp ${name}/cuda/*.cpp)
  if(NOT sources)
    return()
  endif()
  add_executable(${name}_test ${sources})
  set_target_properties(${name}_test PROPERTIES POSITION_INDEPENDENT_CODE OFF)
  target_include_directories(${name}_test PRIVATE ${PROJECT_SOURCE_DIR})
  target_link_libraries(${name}_test PRIVATE pliant_${layer} GTest::gmock GTest::gtest_main)
  target_compile_definitions(${name}_test PRIVATE TEST_DIR="${CMAKE_CURRENT_SOURCE_DIR}/${name}")
  pliant_compile_like(${name}_test test_code)
  # With an entry for each case, CTest keeps all cores busy and names the cases that fail.
  gtest_discover_tests(${name}_test TEST_PREFIX ${name}/ NO_PRETTY_VALUES
                       DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60
                       PROPERTIES ENVIRONMENT PLIANT_CACHE_DIR=${CMAKE_CURRENT_BINARY_DIR}/cache)
endfunction()

foreach(layer support shape runtime library capi ir import passes kernel codegen compiler tune)
  pliant_test(${layer} ${layer})
endforeach()
pliant_test(threads tune)
pliant_test(cuda compiler)

# The Makefile builds the emulator once for all build folders, and installs cuda.h with it.
add_library(use_emulator OBJECT testing/use_emulator.cpp)
file(RELATIVE_PATH emulator ${CMAKE_CURRENT_BINARY_DIR} ${PROJECT_SOURCE_DIR}/build/emulator)
target_compile_definitions(use_emulator PRIVATE EMULATOR_FOLDER="${emulator}")
target_link_libraries(use_emulator PRIVATE GTest::gmock)
pliant_compile_like(use_emulator test_code)
set_target_properties(use_emulator PROPERTIES POSITION_INDEPENDENT_CODE OFF)
foreach(name capi compiler cuda)
  target_link_libraries(${name}_test PRIVATE use_emulator)
endforeach()
# These tests of the plan compile for whichever device is the default.
add_test(NAME compiler/on_the_gpu COMMAND compiler_test
         --gtest_filter=While.*:Case.*:DataSizes.*:DonatedCall.*:Regressions.*)
set_tests_properties(compiler/on_the_gpu PROPERTIES ENVIRONMENT
                     "PLIANT_DEVICE=cuda;PLIANT_CACHE_DIR=${CMAKE_CURRENT_BINARY_DIR}/cache")
file(GLOB cuda_headers CONFIGURE_DEPENDS
     ${PROJECT_SOURCE_DIR}/.venv/lib/python*/site-packages/nvidia/cu13/include)
target_include_directories(cuda_test SYSTEM PRIVATE ${cuda_headers})
add_subdirectory(cuda/cublas)

# `make gpu-bundle` has room for only one copy of LLVM, so its tests use that in the shared library.
if(TARGET pliant)
  foreach(name compiler cuda)
    add_executable(${name}_test_shared EXCLUDE_FROM_ALL $<TARGET_OBJECTS:${name}_test>)
    target_link_libraries(${name}_test_shared PRIVATE pliant use_emulator GTest::gmock GTest::gtest_main)
    set_target_properties(${name}_test_shared PROPERTIES POSITION_INDEPENDENT_CODE OFF)
  endforeach()
endif()

add_subdirectory(codegen/machine)
target_link_libraries(codegen_test PRIVATE pliant_llvm_headers test_machine)

if(TARGET pliant_cli)
  add_subdirectory(runtime/saved)
endif()

if(CMAKE_CXX_COMPILER_ID STREQUAL Clang)
  add_subdirectory(fuzz)
endif()
