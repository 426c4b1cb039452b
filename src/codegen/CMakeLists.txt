pliant_layer(codegen USES kernel PRECOMPILE llvm/IR/IRBuilder.h)

# A GPU's kernels take their f64 maths from libdevice, which NVIDIA ships in the wheel nvidia-nvvm.
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter)
execute_process(COMMAND ${Python_EXECUTABLE} -c "import nvidia.cu13 as cuda; print(*cuda.__path__, sep=';')"
                OUTPUT_VARIABLE cuda_wheels OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
find_file(PLIANT_LIBDEVICE libdevice.10.bc HINTS ${cuda_wheels} PATH_SUFFIXES nvvm/libdevice REQUIRED NO_CACHE)
pliant_embed(pliant_codegen pliant_libdevice ${PLIANT_LIBDEVICE})

# LLVM's own CMake package would also link Z3, libxml2 and libedit, none of which is needed.
find_program(LLVM_CONFIG llvm-config-22 REQUIRED)
function(ask_llvm_config variable)
  execute_process(COMMAND ${LLVM_CONFIG} --link-static ${ARGN} OUTPUT_VARIABLE answer
                  COMMAND_ERROR_IS_FATAL ANY)
  separate_arguments(answer UNIX_COMMAND "${answer}")
  set(${variable} ${answer} PARENT_SCOPE)
endfunction()
ask_llvm_config(llvm_headers --includedir)
ask_llvm_config(llvm_libraries --libfiles x86codegen aarch64codegen nvptxcodegen scalaropts linker)

# LLVM_BUILD_STATIC keeps what the headers define from being exported beside jaxlib's own LLVM.
add_library(pliant_llvm_headers INTERFACE)
target_include_directories(pliant_llvm_headers SYSTEM INTERFACE ${llvm_headers})
target_compile_definitions(pliant_llvm_headers INTERFACE LLVM_BUILD_STATIC)
# A wheel would bring its own copy of a shared zstd, and the plugin could then not be copied alone.
target_link_libraries(pliant_codegen PRIVATE pliant_llvm_headers ${llvm_libraries} z libzstd.a)
