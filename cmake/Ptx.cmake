# pliant_embed(target symbol file) puts a file's bytes into a target, between the symbols
# <symbol>_begin and <symbol>_end. support/embedded.h reads them.
function(pliant_embed target symbol file)
  set(source ${CMAKE_CURRENT_BINARY_DIR}/${symbol}.c)
  file(CONFIGURE OUTPUT ${source} CONTENT [[
__asm__(".section .rodata.${symbol}, \"a\"\n"
        ".balign 16\n"
        ".globl ${symbol}_begin, ${symbol}_end\n"
        ".hidden ${symbol}_begin, ${symbol}_end\n"
        "${symbol}_begin: .incbin \"${file}\"\n"
        "${symbol}_end:\n"
        ".previous");
]])
  set_source_files_properties(${source} PROPERTIES OBJECT_DEPENDS ${file} SKIP_PRECOMPILE_HEADERS ON)
  target_sources(${target} PRIVATE ${source})
endfunction()

# pliant_prebuild_ptx(target symbol source [options...]) compiles CUDA C++ to PTX and embeds that.
# Clang needs no toolkit for it, so the source may include only Pliant's and the compiler's headers.
# With the option -emit-llvm it embeds bitcode, for a kernel that the compiler completes.
function(pliant_prebuild_ptx target symbol source)
  find_program(PTX_COMPILER clang++-22 REQUIRED)
  set(ptx ${CMAKE_CURRENT_BINARY_DIR}/${symbol}.ptx)
  set(stage -S)
  if(-emit-llvm IN_LIST ARGN)
    set(ptx ${CMAKE_CURRENT_BINARY_DIR}/${symbol}.bc)
    set(stage -c)
  endif()
  add_custom_command(
    OUTPUT ${ptx}
    COMMAND ${PTX_COMPILER} -x cuda --cuda-device-only --cuda-gpu-arch=sm_80 --cuda-feature=+ptx78
            -nocudainc -nocudalib -std=c++20 -O2 -ffp-contract=off -fgpu-flush-denormals-to-zero
            -Wall -Wextra -Wno-unknown-cuda-version
            -I${PROJECT_SOURCE_DIR}/src ${ARGN} -MD -MF ${ptx}.d
            ${stage} ${CMAKE_CURRENT_SOURCE_DIR}/${source} -o ${ptx}
    DEPENDS ${source}
    DEPFILE ${ptx}.d)
  pliant_embed(${target} ${symbol} ${ptx})
endfunction()
