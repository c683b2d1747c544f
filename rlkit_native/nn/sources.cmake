set(nn_kernels
  nn/continuous.cpp nn/cpu.cpp nn/discrete.cpp nn/gather.cpp nn/losses.cpp nn/mlp.cpp nn/optim.cpp
  nn/plans.cpp nn/pool.cpp nn/returns.cpp nn/simd/scalar.cpp)

# Only these units get CPU flags. nn/cpu.cpp picks among them at run time.
if(NOT MSVC AND CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64|amd64)$")
  list(APPEND nn_kernels nn/simd/avx2.cpp nn/simd/avx512.cpp)
  set_property(SOURCE nn/simd/avx2.cpp PROPERTY COMPILE_OPTIONS -mavx2 -mfma)
  set_property(SOURCE nn/simd/avx512.cpp PROPERTY COMPILE_OPTIONS -mavx512f -mfma)
  set_property(SOURCE nn/cpu.cpp PROPERTY COMPILE_DEFINITIONS RLKIT_X86)
elseif(NOT MSVC AND CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64|ARM64)$")
  list(APPEND nn_kernels nn/simd/neon.cpp)
  set_property(SOURCE nn/cpu.cpp PROPERTY COMPILE_DEFINITIONS RLKIT_ARM)
endif()

# Multiplies and adds are fused only where the source says so, which keeps the rounding the same in
# every copy of a loop.
if(NOT MSVC)
  set_property(SOURCE ${nn_kernels} APPEND PROPERTY COMPILE_OPTIONS -ffp-contract=off)
endif()

# The bindings compile as one unit, because pybind11's headers take longer than all their code.
set(nn_bindings
  nn/python/arrays.cpp nn/python/distributions.cpp nn/python/learning.cpp nn/python/mlp.cpp
  nn/python/module.cpp nn/python/plans.cpp nn/python/tensors.cpp)
set_target_properties(rlkit_native PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
set_property(SOURCE ${nn_bindings} PROPERTY UNITY_GROUP nn_bindings)

target_sources(rlkit_native PRIVATE ${nn_bindings} ${nn_kernels})
