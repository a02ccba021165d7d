include(CMakePackageConfigHelpers)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/sampling_rt)
if(SKBUILD)
  # A wheel holds no symbolic links, so the library's file is named by its soname.
  set_property(TARGET sampling_rt PROPERTY VERSION)
  set(namelink NAMELINK_SKIP)
endif()
install(TARGETS sampling_rt EXPORT sampling_rt LIBRARY ${namelink})
install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/ TYPE INCLUDE)
install(EXPORT sampling_rt NAMESPACE sampling_rt:: FILE sampling_rt-config.cmake
        DESTINATION ${package_dir})
write_basic_package_version_file(sampling_rt-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/sampling_rt-config-version.cmake DESTINATION ${package_dir})
if(SKBUILD)
  return()
endif()

# The same package for the build folder, where its Python package says that it is.
export(EXPORT sampling_rt NAMESPACE sampling_rt::
       FILE ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/cmake/sampling_rt/sampling_rt-config.cmake)
file(COPY ${PROJECT_BINARY_DIR}/sampling_rt-config-version.cmake
     DESTINATION ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/cmake/sampling_rt)

# Every path is relative to the file that holds it, so the installed tree can be moved.
file(RELATIVE_PATH include_from_pc ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig
     ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/sampling_rt.pc.in sampling_rt.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/sampling_rt.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

if(SAMPLING_RT_TOOLS)
  file(RELATIVE_PATH lib_from_bin ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
  set_target_properties(sampling-rt sampling-rt-bench PROPERTIES
                        INSTALL_RPATH "$ORIGIN/${lib_from_bin}")
  install(TARGETS sampling-rt sampling-rt-bench)
endif()
