# The parsers outside the layers are compiled again, so that a fuzzing build needs no LLVM. The linker
# drops what else those files hold.
set(sources cli/npy compiler/backends compiler/cpu/knobs compiler/dump compiler/options compiler/tuning/knobs compiler/tuning/results
            compiler/tuning/rule compiler/xla_options pjrt/compile_options pjrt/distribution pjrt/target_config pjrt/text_proto
            tune/size_profile tune/sizes)
list(TRANSFORM sources REPLACE ".+" "${PROJECT_SOURCE_DIR}/src/\\0.cpp")
add_executable(fuzz parsers.cpp ${sources})
set_target_properties(fuzz PROPERTIES POSITION_INDEPENDENT_CODE OFF)
target_link_libraries(fuzz PRIVATE pliant_import pliant_runtime)
target_link_options(fuzz PRIVATE -fsanitize=fuzzer LINKER:--gc-sections)
if(CMAKE_BUILD_TYPE STREQUAL Release)
  # Such a build only shows that the fuzzer still compiles.
  pliant_compile_like(fuzz test_code)
endif()
