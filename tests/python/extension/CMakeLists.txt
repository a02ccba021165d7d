cmake_minimum_required(VERSION 3.25)
project(extension CXX)

find_package(sampling_rt 0.1 REQUIRED)
add_library(extension MODULE extension.cpp)
target_compile_features(extension PRIVATE cxx_std_17)
target_link_libraries(extension PRIVATE sampling_rt::sampling_rt)
