# Builds against an installed sampling_rt: cmake -S examples -B out -DCMAKE_PREFIX_PATH=PREFIX
cmake_minimum_required(VERSION 3.25)
project(sampling_rt_examples C CXX)

find_package(sampling_rt REQUIRED)

add_executable(sample_file sample_file.c)
set_target_properties(sample_file PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF)
target_link_libraries(sample_file PRIVATE sampling_rt::sampling_rt)

# This one calls the CUDA driver itself, as an engine would.
find_path(CUDA_INCLUDE cuda.h PATH_SUFFIXES include PATHS ENV CUDA_HOME /usr/local/cuda REQUIRED)
find_library(CUDA_DRIVER NAMES cuda libcuda.so.1 HINTS ${CUDA_INCLUDE}/.. PATH_SUFFIXES lib64/stubs lib/stubs)
add_library(decode_graph_objects OBJECT decode_graph.cpp)
set_target_properties(decode_graph_objects PROPERTIES CXX_STANDARD 17 CXX_EXTENSIONS OFF)
target_include_directories(decode_graph_objects SYSTEM PRIVATE ${CUDA_INCLUDE})
target_link_libraries(decode_graph_objects PUBLIC sampling_rt::sampling_rt)
if(CUDA_DRIVER)
  add_executable(decode_graph)
  target_link_libraries(decode_graph PRIVATE decode_graph_objects ${CUDA_DRIVER})
else()
  message(STATUS "No CUDA driver or stub to link: decode_graph is compiled but not linked")
endif()

# A function for an engine to take over, so it is only compiled.
find_path(NCCL_INCLUDE nccl.h HINTS ${CUDA_INCLUDE})
if(NCCL_INCLUDE)
  add_library(sample_shards OBJECT sample_shards.cpp)
  set_target_properties(sample_shards PROPERTIES CXX_STANDARD 17 CXX_EXTENSIONS OFF)
  target_include_directories(sample_shards SYSTEM PRIVATE ${CUDA_INCLUDE} ${NCCL_INCLUDE})
  target_link_libraries(sample_shards PUBLIC sampling_rt::sampling_rt)
else()
  message(STATUS "No nccl.h: sample_shards is not compiled")
endif()
