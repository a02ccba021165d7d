set(kernels ${PROJECT_SOURCE_DIR}/kernels)
file(GLOB_RECURSE kernel_files CONFIGURE_DEPENDS RELATIVE ${kernels}
     ${kernels}/*.cu ${kernels}/*.cuh ${kernels}/*.hpp)
list(TRANSFORM kernel_files PREPEND ${kernels}/ OUTPUT_VARIABLE kernel_paths)
add_custom_command(
  OUTPUT embedded_sources.cpp
  COMMAND ${CMAKE_COMMAND} -DFOLDER=${kernels} "-DFILES=${kernel_files}"
          -DOUTPUT=embedded_sources.cpp -P ${PROJECT_SOURCE_DIR}/cmake/EmbedKernels.cmake
  DEPENDS ${kernel_paths} ${PROJECT_SOURCE_DIR}/cmake/EmbedKernels.cmake
  VERBATIM)

# The CPU's passes. They rely on the vectorizer, which can turn a branch into a selection only if
# arithmetic does not trap. That changes no value.
add_library(srt_simd OBJECT cpu/simd/targets.cpp)
target_include_directories(srt_simd PRIVATE . ${kernels})
target_include_directories(srt_simd SYSTEM PRIVATE ${SAMPLING_RT_HIGHWAY_INCLUDE})
target_compile_options(srt_simd PRIVATE
  $<$<NOT:$<CONFIG:Debug>>:-O3> -fno-trapping-math)
if(SAMPLING_RT_SANITIZE)
  # Below -O2, GCC leaves the upper halves of AVX registers dirty, which slows all SSE code after it.
  target_compile_options(srt_simd PRIVATE $<$<CONFIG:Debug>:-O2>)
endif()

# Everything under the C ABI. The tools and tests link it too.
file(GLOB api_sources CONFIGURE_DEPENDS api/*.cpp)
file(GLOB core_sources CONFIGURE_DEPENDS */*.cpp)
list(REMOVE_ITEM core_sources ${api_sources})
add_library(srt_core STATIC ${core_sources} embedded_sources.cpp $<TARGET_OBJECTS:srt_simd>)
target_include_directories(srt_core PUBLIC . ${kernels} ${PROJECT_SOURCE_DIR}/include)
target_include_directories(srt_core SYSTEM PUBLIC ${SAMPLING_RT_CUDA_INCLUDE})
target_link_libraries(srt_core PUBLIC
  srt_cache srt_logging nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})
target_compile_definitions(srt_core PRIVATE SAMPLING_RT_NVRTC_FOLDER="${SAMPLING_RT_NVRTC_FOLDER}")

add_library(sampling_rt SHARED ${api_sources})
add_library(sampling_rt::sampling_rt ALIAS sampling_rt)
target_include_directories(sampling_rt PUBLIC
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_compile_definitions(sampling_rt PRIVATE SAMPLING_RT_VERSION="${PROJECT_VERSION}")
target_link_libraries(sampling_rt PRIVATE srt_core)
# nodelete: a thread that is stuck on a lock may outlive a dlclose.
target_link_options(sampling_rt PRIVATE LINKER:-z,nodelete
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/api/exports.map)
set_target_properties(sampling_rt PROPERTIES
  VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}
  LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/api/exports.map)

srt_join_by_folder(srt_simd srt_core sampling_rt)
