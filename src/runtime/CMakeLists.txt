pliant_layer(runtime HOT USES shape)
target_link_libraries(pliant_runtime PUBLIC Threads::Threads)

find_program(FLATC flatc REQUIRED)
add_custom_command(
  OUTPUT program_generated.h
  COMMAND ${FLATC} --cpp --scoped-enums -o ${CMAKE_CURRENT_BINARY_DIR}
          ${CMAKE_CURRENT_SOURCE_DIR}/program.fbs
  DEPENDS program.fbs)
target_sources(pliant_runtime PRIVATE program_generated.h)
target_include_directories(pliant_runtime SYSTEM PRIVATE ${PROJECT_BINARY_DIR}/src)
