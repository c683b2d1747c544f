set(replay_kernels
    replay/frame_pool.cpp
    replay/links.cpp
    replay/pages.cpp
    replay/records.cpp
    replay/ring.cpp
    replay/sum_tree.cpp
    replay/tiers.cpp)
target_sources(
  rlkit_native
  PRIVATE ${replay_kernels}
          replay/bindings.cpp
          replay/ring_bindings.cpp
          replay/scores_bindings.cpp
          replay/screen_bindings.cpp
          replay/sum_tree_bindings.cpp)

if(UNIX)
  target_sources(rlkit_native PRIVATE replay/blocks.cpp replay/cold_bindings.cpp
                                      replay/cold_files.cpp replay/zstd.cpp)
  target_link_libraries(rlkit_native PRIVATE ${CMAKE_DL_LIBS})
  set_source_files_properties(replay/bindings.cpp PROPERTIES COMPILE_DEFINITIONS RLKIT_COLD_FILES)
endif()

# A fused multiply-add rounds differently from NumPy, and could then draw a different row.
if(NOT MSVC)
  set_source_files_properties(${replay_kernels} PROPERTIES COMPILE_OPTIONS -ffp-contract=off)
endif()
