# What run.py needs beside the emulator. This folder of the build stands in for a CUDA toolkit.
foreach(library nvidia-ml:1 cudart:13 cudnn:9)
  string(REPLACE ":" ";" library ${library})
  list(POP_FRONT library name version)
  add_library(${name} SHARED libraries.cpp)
  set_target_properties(${name} PROPERTIES SOVERSION ${version})
endforeach()
configure_file(ptxas.in bin/ptxas @ONLY FILE_PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE)
file(CREATE_LINK ${CUDA_ROOT}/nvvm ${CMAKE_CURRENT_BINARY_DIR}/nvvm SYMBOLIC)
