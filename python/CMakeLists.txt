find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

# The project's warnings are not for nanobind's own sources.
get_directory_property(project_options COMPILE_OPTIONS)
set_directory_properties(PROPERTIES COMPILE_OPTIONS "")
nanobind_add_module(_core STABLE_ABI NOMINSIZE NB_SUPPRESS_WARNINGS NB_DOMAIN sampling_rt
  src/arguments.cpp src/audit.cpp src/module.cpp src/requests.cpp src/runtime.cpp src/sample.cpp
  src/topk.cpp src/view.cpp)
srt_join_by_folder(_core)
target_compile_options(_core PRIVATE ${project_options})
target_link_libraries(_core PRIVATE sampling_rt srt_core)
target_link_options(_core PRIVATE LINKER:--exclude-libs,ALL)

if(SKBUILD)
  # A wheel holds no symbolic links, so the library's file is named by its soname.
  set_property(TARGET sampling_rt PROPERTY VERSION)
  set_target_properties(_core PROPERTIES INSTALL_RPATH "$ORIGIN/lib")
  set_target_properties(sampling-rt PROPERTIES INSTALL_RPATH "$ORIGIN/../lib")
  install(TARGETS _core DESTINATION sampling_rt)
  install(TARGETS sampling_rt LIBRARY DESTINATION sampling_rt/lib NAMELINK_SKIP)
  install(TARGETS sampling-rt DESTINATION sampling_rt/bin)
  return()
endif()

# The package as a wheel lays it out, for PYTHONPATH=build/python.
set(package ${CMAKE_CURRENT_BINARY_DIR}/sampling_rt)
set_target_properties(_core PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package})
file(MAKE_DIRECTORY ${package})
file(CREATE_LINK ../../bin ${package}/bin SYMBOLIC)
file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/sampling_rt
     sampling_rt/*.py sampling_rt/*.pyi sampling_rt/py.typed)
foreach(name IN LISTS sources)
  get_filename_component(folder ${package}/${name} DIRECTORY)
  file(MAKE_DIRECTORY ${folder})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/sampling_rt/${name} ${package}/${name} SYMBOLIC)
endforeach()
