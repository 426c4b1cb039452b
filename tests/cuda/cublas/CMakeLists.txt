# A stand-in for cuBLASLt, with the real library's name. Once a test has loaded it, Pliant finds it.
add_library(cublas_double SHARED double.cpp)
set_target_properties(cublas_double PROPERTIES OUTPUT_NAME cublasLt SOVERSION 13)
target_include_directories(cublas_double PRIVATE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(cublas_double PRIVATE ${CMAKE_DL_LIBS})

add_dependencies(cuda_test cublas_double)
