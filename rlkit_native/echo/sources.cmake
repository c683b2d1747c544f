set(echo_kernels echo/bandwidth.cpp echo/radix_tree.cpp echo/surprise.cpp)
target_sources(rlkit_native PRIVATE ${echo_kernels} echo/bindings.cpp)

# A fused multiply-add rounds differently from NumPy, so a run would depend on its backend.
if(NOT MSVC)
  set_source_files_properties(${echo_kernels} PROPERTIES COMPILE_OPTIONS -ffp-contract=off)
endif()
