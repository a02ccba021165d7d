find_package(Boost CONFIG QUIET COMPONENTS context)
if(NOT Boost_FOUND)
  message(STATUS "Boost.Context is not installed; downloading 1.83.0")
  set(BOOST_INCLUDE_LIBRARIES context)
  FetchContent_Declare(Boost GIT_REPOSITORY https://github.com/boostorg/boost.git
                       GIT_TAG boost-1.83.0 GIT_SHALLOW ON SYSTEM)
  FetchContent_MakeAvailable(Boost)
endif()

# The sanitizers cannot follow its fibers, and it is no part of the product.
set_directory_properties(PROPERTIES COMPILE_OPTIONS "${srt_warnings};-O2" LINK_OPTIONS "")

# A program that has this folder of the build on LD_LIBRARY_PATH takes it for the NVIDIA driver.
set(folder ${PROJECT_BINARY_DIR}/emulator)
add_library(srt_emulator SHARED cluster.cpp compiler.cpp driver.cpp)
target_include_directories(srt_emulator PRIVATE ${PROJECT_SOURCE_DIR})
target_include_directories(srt_emulator SYSTEM PRIVATE ${SAMPLING_RT_CUDA_INCLUDE})
target_compile_definitions(srt_emulator PRIVATE
  SRT_HOST_COMPILER="${CMAKE_CXX_COMPILER}" SRT_SHIM="${CMAKE_CURRENT_SOURCE_DIR}/shim")
target_link_libraries(srt_emulator PRIVATE Boost::context ${CMAKE_DL_LIBS})
target_sources(srt_emulator PRIVATE ${PROJECT_SOURCE_DIR}/tools/common/process.cpp)
srt_join_by_folder(srt_emulator)

# A module's key does not cover the shim, so a change to that empties the emulated modules' cache.
file(GLOB_RECURSE shim CONFIGURE_DEPENDS shim/*)
set_target_properties(srt_emulator PROPERTIES OUTPUT_NAME cuda SOVERSION 1 LINK_DEPENDS "${shim}"
  CXX_VISIBILITY_PRESET default LIBRARY_OUTPUT_DIRECTORY ${folder})
add_custom_command(TARGET srt_emulator POST_BUILD COMMAND ${CMAKE_COMMAND} -E rm -rf ${folder}/cache)
