cmake_minimum_required(VERSION 3.22)
project(cbknn_native LANGUAGES CXX)

option(CBKNN_CUDA "Build the CUDA back end if nvcc is found" ON)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
# Link-time optimisation could move one instruction set's code into another's callers.
set(CMAKE_INTERPROCEDURAL_OPTIMIZATION OFF)

find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 CONFIG REQUIRED)
find_package(Eigen3 CONFIG REQUIRED)
find_package(Threads REQUIRED)
include_directories(${CMAKE_CURRENT_SOURCE_DIR})

include(cpu/targets.cmake)
include(cuda/backend.cmake)

pybind11_add_module(_native NO_EXTRAS bindings.cpp surfaces/bindings.cpp ${CPU_SOURCES} ${CUDA_SOURCES})
target_link_libraries(_native PRIVATE Eigen3::Eigen Threads::Threads ${CUDA_LIBRARIES})
target_sources(_native PRIVATE grid/bindings.cpp)
