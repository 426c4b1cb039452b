add_executable(pliant_write_entries write_entries.cpp)
target_link_libraries(pliant_write_entries PRIVATE pliant_codegen)
add_custom_command(OUTPUT entries.inc COMMAND pliant_write_entries entries.inc
                   DEPENDS pliant_write_entries)

add_library(pliant_stock STATIC stock.cpp entries.inc)
target_link_libraries(pliant_stock PUBLIC pliant_support)
target_include_directories(pliant_stock SYSTEM PRIVATE ${PROJECT_BINARY_DIR}/src)
