cmake_minimum_required(VERSION 3.20)
project(classify LANGUAGES C)

find_package(pliant REQUIRED)
add_executable(classify classify.c)
target_link_libraries(classify PRIVATE pliant::runtime_static)
