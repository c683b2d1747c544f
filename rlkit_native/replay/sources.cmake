target_sources(rlkit_native PRIVATE replay/bindings.cpp)
