pliant_layer(compiler USES import passes codegen runtime library
             PRECOMPILE ir/ir.h program/program.h EXCEPT cpu/prebuilt/write_entries.cpp)
# The kernel cache tells one build of Pliant from another by this id.
target_link_options(pliant_compiler INTERFACE LINKER:--build-id)

# The build runs the code generator once, for the prebuilt kernels.
add_executable(pliant_write_entries cpu/prebuilt/write_entries.cpp)
target_link_libraries(pliant_write_entries PRIVATE pliant_codegen)
add_custom_command(OUTPUT prebuilt_entries.inc COMMAND pliant_write_entries prebuilt_entries.inc
                   DEPENDS pliant_write_entries)
target_sources(pliant_compiler PRIVATE prebuilt_entries.inc)
target_include_directories(pliant_compiler SYSTEM PRIVATE ${PROJECT_BINARY_DIR}/src)

foreach(kernel sort_tiles merge_runs)
  foreach(bits 32 64)
    pliant_prebuild_ptx(pliant_compiler pliant_${kernel}_${bits} cuda/prebuilt/${kernel}.cu
                        -DWORD=uint${bits}_t)
  endforeach()
  pliant_prebuild_ptx(pliant_compiler pliant_${kernel}_bitcode cuda/prebuilt/${kernel}.cu
                      -DWORD=uint64_t -DHAS_COMPARATOR -emit-llvm)
endforeach()
pliant_prebuild_ptx(pliant_compiler pliant_compact cuda/prebuilt/compact.cu)

include(cuda/prebuilt/matmul/Modules.cmake)
