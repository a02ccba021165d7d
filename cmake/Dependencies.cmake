# Installed packages first; a pinned download only for what is missing.
include(FetchContent)

macro(srt_require package minimum repository tag)
  find_package(${package} ${minimum} QUIET)
  if(NOT ${package}_FOUND)
    message(STATUS "${package} is not installed; downloading ${tag}")
    FetchContent_Declare(${package} GIT_REPOSITORY https://github.com/${repository}.git
                         GIT_TAG ${tag} GIT_SHALLOW ON SYSTEM)
    FetchContent_MakeAvailable(${package})
  endif()
endmacro()

set(FMT_INSTALL OFF)
set(SPDLOG_FMT_EXTERNAL_HO ON)
find_package(Threads REQUIRED)
srt_require(fmt 9 fmtlib/fmt 10.2.1)
srt_require(spdlog 1.10 gabime/spdlog v1.14.1)
srt_require(nlohmann_json 3.11 nlohmann/json v3.11.3)

# fmt and spdlog are compiled in and hidden, because the host process may have other versions.
# spdlog's own header-only target would still link a shared fmt, so only its headers are taken.
add_library(srt_logging INTERFACE)
target_include_directories(srt_logging SYSTEM INTERFACE
  $<TARGET_PROPERTY:spdlog::spdlog_header_only,INTERFACE_INCLUDE_DIRECTORIES>)
target_compile_definitions(srt_logging INTERFACE SPDLOG_FMT_EXTERNAL)
target_link_libraries(srt_logging INTERFACE fmt::fmt-header-only Threads::Threads)

# Only Highway's headers are taken, so that nothing depends on its shared library.
find_package(hwy 1.0.3 QUIET)
if(hwy_FOUND)
  get_target_property(SAMPLING_RT_HIGHWAY_INCLUDE hwy::hwy INTERFACE_INCLUDE_DIRECTORIES)
else()
  message(STATUS "Highway is not installed; downloading 1.0.7")
  FetchContent_Declare(highway GIT_REPOSITORY https://github.com/google/highway.git GIT_TAG 1.0.7
                       GIT_SHALLOW ON SOURCE_SUBDIR hwy)
  FetchContent_MakeAvailable(highway)
  set(SAMPLING_RT_HIGHWAY_INCLUDE ${highway_SOURCE_DIR})
endif()

find_path(SAMPLING_RT_XXHASH_INCLUDE xxhash.h)
if(NOT SAMPLING_RT_XXHASH_INCLUDE)
  message(STATUS "xxHash is not installed; downloading v0.8.2")
  FetchContent_Declare(xxhash GIT_REPOSITORY https://github.com/Cyan4973/xxHash.git
                       GIT_TAG v0.8.2 GIT_SHALLOW ON)
  FetchContent_MakeAvailable(xxhash)
  set(SAMPLING_RT_XXHASH_INCLUDE ${xxhash_SOURCE_DIR})
endif()

# Only two headers are needed to build; the driver and NVRTC are opened at run time.
# scripts/setup puts NVIDIA's packages in .deps when there is no toolkit.
find_path(SAMPLING_RT_CUDA_INCLUDE nvrtc.h PATH_SUFFIXES include nvidia/cu13/include
  HINTS ${CUDAToolkit_ROOT} ENV CUDAToolkit_ROOT ENV CUDA_HOME ENV CUDA_PATH
  PATHS /usr/local/cuda ${PROJECT_SOURCE_DIR}/.deps/nvidia/cu13)
if(NOT SAMPLING_RT_CUDA_INCLUDE OR NOT EXISTS ${SAMPLING_RT_CUDA_INCLUDE}/cuda.h)
  message(FATAL_ERROR "cuda.h and nvrtc.h (CUDA 12 or newer) were not found. "
                      "Run scripts/setup, or set CUDAToolkit_ROOT.")
endif()

# The last place where the library looks for NVRTC: beside the headers it was built with. A wheel's
# may be in a temporary folder, which anyone could fill later.
if(NOT SKBUILD)
  find_path(SAMPLING_RT_NVRTC_FOLDER NAMES libnvrtc.so.13 libnvrtc.so.12 NO_DEFAULT_PATH
    PATHS ${SAMPLING_RT_CUDA_INCLUDE}/.. PATH_SUFFIXES lib64 lib)
endif()
if(NOT SAMPLING_RT_NVRTC_FOLDER)
  set(SAMPLING_RT_NVRTC_FOLDER /usr/local/cuda/lib64)
endif()
