find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

# DLPack's exchange API is newer than the distributions' packages. tvm-ffi and torch ship the header.
function(srt_has_exchange_api result folder)
  file(STRINGS ${folder}/dlpack.h lines REGEX dltensor_from_py_object_no_sync)
  if(NOT lines)
    set(${result} FALSE PARENT_SCOPE)
  endif()
endfunction()
execute_process(COMMAND ${Python_EXECUTABLE} -c "import sys; print(*filter(None, sys.path), sep=';', end='')"
                OUTPUT_VARIABLE python_path COMMAND_ERROR_IS_FATAL ANY)
find_path(SAMPLING_RT_DLPACK_INCLUDE dlpack.h VALIDATOR srt_has_exchange_api PATHS ${python_path}
  PATH_SUFFIXES dlpack tvm_ffi/include/dlpack torch/include/ATen)
if(NOT SAMPLING_RT_DLPACK_INCLUDE)
  message(STATUS "DLPack is not installed; downloading v1.3")
  FetchContent_Declare(dlpack GIT_REPOSITORY https://github.com/dmlc/dlpack.git GIT_TAG v1.3
                       GIT_SHALLOW ON SOURCE_SUBDIR include)
  FetchContent_MakeAvailable(dlpack)
  set(SAMPLING_RT_DLPACK_INCLUDE ${dlpack_SOURCE_DIR}/include/dlpack)
endif()

# The project's warnings are not for nanobind's own sources.
get_directory_property(project_options COMPILE_OPTIONS)
set_directory_properties(PROPERTIES COMPILE_OPTIONS "")
file(GLOB extension_sources CONFIGURE_DEPENDS src/*.cpp)
nanobind_add_module(_core STABLE_ABI NOMINSIZE NB_SUPPRESS_WARNINGS NB_DOMAIN sampling_rt
  ${extension_sources})
target_include_directories(_core SYSTEM PRIVATE ${SAMPLING_RT_DLPACK_INCLUDE})
srt_join_by_folder(_core)
target_compile_options(_core PRIVATE ${project_options})
target_link_libraries(_core PRIVATE sampling_rt srt_core)
target_link_options(_core PRIVATE LINKER:--exclude-libs,ALL)

if(SKBUILD)
  # The prefix is the package's folder. Install.cmake adds the library and what builds against it.
  set_target_properties(_core PROPERTIES INSTALL_RPATH "$ORIGIN/lib")
  set_target_properties(sampling-rt PROPERTIES INSTALL_RPATH "$ORIGIN/../lib")
  install(TARGETS _core DESTINATION .)
  install(TARGETS sampling-rt DESTINATION bin)
  return()
endif()

# The package as a wheel lays it out, for PYTHONPATH=build/python.
set(package ${CMAKE_CURRENT_BINARY_DIR}/sampling_rt)
set_target_properties(_core PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package})
file(MAKE_DIRECTORY ${package})
file(CREATE_LINK ../../bin ${package}/bin SYMBOLIC)
file(CREATE_LINK ../../lib ${package}/lib SYMBOLIC)
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/include ${package}/include SYMBOLIC)
file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/sampling_rt
     sampling_rt/*.py sampling_rt/*.pyi sampling_rt/py.typed)
foreach(name IN LISTS sources)
  get_filename_component(folder ${package}/${name} DIRECTORY)
  file(MAKE_DIRECTORY ${folder})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/sampling_rt/${name} ${package}/${name} SYMBOLIC)
endforeach()
