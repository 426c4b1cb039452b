pliant_layer(cluster HOT USES library EXCEPT gloo_network.cpp)

# Gloo is a shared library with dependencies of its own. So the code that uses it is a module, which
# only a client of several processes loads.
if(PLIANT_GLOO)
  find_library(GLOO_LIBRARY gloo)
endif()
if(PLIANT_GLOO AND GLOO_LIBRARY)
  add_library(pliant_gloo MODULE gloo_network.cpp)
  pliant_compile_like(pliant_gloo fast_code)
  target_link_libraries(pliant_gloo PRIVATE pliant ${GLOO_LIBRARY})
else()
  message(STATUS "Without Gloo, Pliant runs in one process only")
endif()
