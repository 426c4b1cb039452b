# libpliant_runtime: the C API, with all that it needs of the other layers.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

pliant_layer(capi USES library)
target_include_directories(pliant_capi PUBLIC ${PROJECT_SOURCE_DIR}/include)

foreach(kind static shared)
  string(TOUPPER ${kind} keyword)
  add_library(runtime_${kind} ${keyword} $<FILTER:$<TARGET_OBJECTS:pliant_library>,INCLUDE,/fft[^/]*$>)
  foreach(layer capi runtime program shape support)
    target_sources(runtime_${kind} PRIVATE $<TARGET_OBJECTS:pliant_${layer}>)
  endforeach()
  set_target_properties(runtime_${kind} PROPERTIES
                        OUTPUT_NAME pliant_runtime LINKER_LANGUAGE CXX
                        ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib
                        LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
  target_include_directories(runtime_${kind} INTERFACE
                             $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                             $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
endforeach()
# A project in C alone links with the C compiler, which does not bring these.
target_link_libraries(runtime_static INTERFACE stdc++ m pthread ${CMAKE_DL_LIBS})
set(exports ${PROJECT_SOURCE_DIR}/cmake/libpliant_runtime.map)
# It is never unloaded, as its threads are never joined.
target_link_options(runtime_shared PRIVATE LINKER:--version-script=${exports} LINKER:--gc-sections
                    LINKER:--as-needed LINKER:-z,nodelete)
target_link_libraries(runtime_shared PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
set_target_properties(runtime_shared PROPERTIES EXPORT_NAME runtime LINK_DEPENDS ${exports}
                      VERSION ${PROJECT_VERSION} SOVERSION 0)
add_library(pliant::runtime ALIAS runtime_shared)
add_library(pliant::runtime_static ALIAS runtime_static)

if(NOT SKBUILD)
  set(package ${CMAKE_INSTALL_LIBDIR}/cmake/pliant)
  install(TARGETS runtime_static runtime_shared EXPORT pliant)
  install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/pliant TYPE INCLUDE)
  install(EXPORT pliant NAMESPACE pliant:: FILE pliant-config.cmake DESTINATION ${package})
  write_basic_package_version_file(pliant-config-version.cmake COMPATIBILITY AnyNewerVersion)
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/pliant-config-version.cmake DESTINATION ${package})

  file(RELATIVE_PATH headers_from_libraries ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
  configure_file(${PROJECT_SOURCE_DIR}/cmake/pliant.pc.in pliant.pc @ONLY)
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/pliant.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endif()
