cmake_minimum_required(VERSION 3.18...3.31)
project(rlkit_native LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(PYBIND11_FINDPYTHON ON)
find_package(pybind11 3 CONFIG REQUIRED)
find_package(Threads REQUIRED)

# NO_EXTRAS turns off link-time optimisation, which could mix code of different instruction sets.
pybind11_add_module(rlkit_native NO_EXTRAS module.cpp)
target_include_directories(rlkit_native PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(rlkit_native PRIVATE Threads::Threads)
if(NOT MSVC)
  target_compile_options(rlkit_native PRIVATE -Wall -Wextra)
endif()

option(RLKIT_SANITIZE "Build with AddressSanitizer and UBSan, for make test-sanitized" OFF)
if(RLKIT_SANITIZE)
  set(sanitizers -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all)
  target_compile_options(rlkit_native PRIVATE ${sanitizers} -O1 -g1 -fno-omit-frame-pointer)
  target_link_options(rlkit_native PRIVATE ${sanitizers})
  # The standard library's assertions check each index into a span, even within one allocation.
  target_compile_definitions(rlkit_native PRIVATE RLKIT_SANITIZE _GLIBCXX_ASSERTIONS)
  target_sources(rlkit_native PRIVATE planted.cpp)
endif()

include(echo/sources.cmake)
include(nn/sources.cmake)
include(replay/sources.cmake)

install(TARGETS rlkit_native DESTINATION .)
install(DIRECTORY stubs/ DESTINATION rlkit_native-stubs)
