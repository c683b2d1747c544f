target_sources(rlkit_native PRIVATE nn/bindings.cpp)
