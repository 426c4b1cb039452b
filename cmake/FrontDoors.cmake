# The shared library, which is also the PJRT plugin, and the other front doors to it: the `pliant`
# command and the Python module.

# With <build>/python on its path, Python imports the sources as they are and this build's modules.
set(package ${PROJECT_BINARY_DIR}/python/pliant)

# One library holds every layer, so that a process has one cache, one pool and one set of counters.
set(layers support shape program runtime library ir import passes kernel codegen compiler profile tune
           cluster pjrt)
list(TRANSFORM layers PREPEND pliant_)
add_library(pliant SHARED)
foreach(layer ${layers})
  target_sources(pliant PRIVATE $<TARGET_OBJECTS:${layer}>)
endforeach()
target_link_libraries(pliant PRIVATE ${layers})
target_include_directories(pliant PUBLIC src)
set(exports ${CMAKE_CURRENT_LIST_DIR}/libpliant.map)
# A client may close the library while the pool's threads still run its code, so it stays loaded.
target_link_options(pliant PRIVATE LINKER:--version-script=${exports} LINKER:--gc-sections
                                   LINKER:-z,nodelete)
# PJRT's clients look for a file of this name.
set_target_properties(pliant PROPERTIES PREFIX "" OUTPUT_NAME pjrt_c_api_pliant_plugin
                                        LIBRARY_OUTPUT_DIRECTORY ${package} LINK_DEPENDS ${exports})
if(TARGET pliant_gloo)
  set_target_properties(pliant_gloo PROPERTIES INSTALL_RPATH $ORIGIN
                                               LIBRARY_OUTPUT_DIRECTORY ${package})
  set(gloo_module pliant_gloo)
endif()

file(GLOB cli_sources CONFIGURE_DEPENDS src/cli/*.cpp)
add_executable(pliant_cli ${cli_sources})
target_link_libraries(pliant_cli PRIVATE pliant zip)
target_compile_options(pliant_cli PRIVATE ${optimize_for_size})
pliant_precompile(pliant_cli compiler/compiler.h)
set_target_properties(pliant_cli PROPERTIES OUTPUT_NAME pliant INSTALL_RPATH $ORIGIN/..)

if(PLIANT_PYTHON)
  include(cmake/PythonModule.cmake)
  add_dependencies(pliant_python pliant ${gloo_module})

  file(MAKE_DIRECTORY ${package})
  file(GLOB modules CONFIGURE_DEPENDS python/pliant/__init__.py python/pliant/_[a-z]*)
  foreach(module ${modules})
    cmake_path(GET module FILENAME name)
    file(CREATE_LINK ${module} ${package}/${name} SYMBOLIC)
  endforeach()
  # JAX finds the plugin in this namespace package too, where no entry point is installed.
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/python/jax_plugins ${package}/../jax_plugins SYMBOLIC)
endif()

if(SKBUILD)
  install(TARGETS pliant ${gloo_module} pliant_python LIBRARY DESTINATION pliant)
  install(TARGETS pliant_cli RUNTIME DESTINATION pliant/bin)
  install(PROGRAMS python/command.py DESTINATION ${SKBUILD_SCRIPTS_DIR} RENAME pliant)
endif()
