# `pliant._native`, which is all that depends on the version of Python.
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module NumPy)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE
                COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)
file(GLOB_RECURSE python_sources CONFIGURE_DEPENDS src/python/*.cpp)
nanobind_add_module(pliant_python NOMINSIZE NB_SUPPRESS_WARNINGS ${python_sources})
target_link_libraries(pliant_python PRIVATE pliant Python::NumPy)
pliant_precompile(pliant_python nanobind/nanobind.h runtime/executable.h)
set_target_properties(pliant_python PROPERTIES OUTPUT_NAME _native INSTALL_RPATH $ORIGIN
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/python/pliant)
