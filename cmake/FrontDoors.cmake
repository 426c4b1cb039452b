# libpliant, and the front doors to it: the `pliant` command, the PJRT plugin and the Python module.

# One library holds every layer, so that a process has one cache, one pool and one set of counters.
set(layers support shape program runtime library ir import passes kernel codegen compiler profile tune)
list(TRANSFORM layers PREPEND pliant_)
add_library(pliant SHARED)
foreach(layer ${layers})
  target_sources(pliant PRIVATE $<TARGET_OBJECTS:${layer}>)
endforeach()
target_link_libraries(pliant PRIVATE ${layers})
target_include_directories(pliant PUBLIC src)
set(exports ${CMAKE_CURRENT_LIST_DIR}/libpliant.map)
target_link_options(pliant PRIVATE LINKER:--version-script=${exports} LINKER:--gc-sections)
set_target_properties(pliant PROPERTIES LINK_DEPENDS ${exports})

file(GLOB cli_sources CONFIGURE_DEPENDS src/cli/*.cpp)
add_executable(pliant_cli ${cli_sources})
target_link_libraries(pliant_cli PRIVATE pliant zip)
target_compile_options(pliant_cli PRIVATE ${optimize_for_size})
pliant_precompile(pliant_cli compiler/compiler.h)
set_target_properties(pliant_cli PROPERTIES OUTPUT_NAME pliant INSTALL_RPATH $ORIGIN/..)

# With <build>/python on its path, Python imports the sources as they are and this build's modules.
set(package ${PROJECT_BINARY_DIR}/python/pliant)

add_subdirectory(src/cluster)
file(GLOB pjrt_sources CONFIGURE_DEPENDS src/pjrt/*.cpp)
add_library(pliant_pjrt MODULE ${pjrt_sources})
target_link_libraries(pliant_pjrt PRIVATE pliant_cluster)
target_link_options(pliant_pjrt PRIVATE LINKER:-Bsymbolic-functions)
pliant_compile_like(pliant_pjrt fast_code)
set_target_properties(pliant_pjrt PROPERTIES INSTALL_RPATH $ORIGIN
                                             LIBRARY_OUTPUT_DIRECTORY ${package})

if(PLIANT_PYTHON)
  include(cmake/PythonModule.cmake)
  add_dependencies(pliant_python pliant_pjrt)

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
  install(TARGETS pliant pliant_pjrt pliant_python LIBRARY DESTINATION pliant)
  install(TARGETS pliant_cli RUNTIME DESTINATION pliant/bin)
  install(PROGRAMS python/command.py DESTINATION ${SKBUILD_SCRIPTS_DIR} RENAME pliant)
endif()
