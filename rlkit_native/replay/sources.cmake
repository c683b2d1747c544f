set(replay_kernels
    replay/frame_pool.cpp
    replay/links.cpp
    replay/pages.cpp
    replay/records.cpp
    replay/ring.cpp
    replay/sum_tree.cpp)
target_sources(
  rlkit_native
  PRIVATE ${replay_kernels}
          replay/bindings.cpp
          replay/ring_bindings.cpp
          replay/screen_bindings.cpp
          replay/sum_tree_bindings.cpp)

# A fused multiply-add rounds differently from NumPy, and could then draw a different row.
if(NOT MSVC)
  set_source_files_properties(${replay_kernels} PROPERTIES COMPILE_OPTIONS -ffp-contract=off)
endif()
