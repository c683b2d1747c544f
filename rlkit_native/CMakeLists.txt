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

include(echo/sources.cmake)
include(nn/sources.cmake)
include(replay/sources.cmake)

install(TARGETS rlkit_native DESTINATION .)
install(DIRECTORY stubs/ DESTINATION rlkit_native-stubs)
