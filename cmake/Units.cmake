# Library headers take most of the time of the compiler and of clang-tidy, so the sources of a folder
# are compiled as one unit. Names in anonymous namespaces must therefore differ within a folder.
function(srt_join_by_folder)
  foreach(target IN LISTS ARGN)
    get_target_property(sources ${target} SOURCES)
    foreach(source IN LISTS sources)
      cmake_path(GET source PARENT_PATH folder)
      cmake_path(GET folder FILENAME name)
      set_property(SOURCE ${source} PROPERTY UNITY_GROUP ${target}_${name})
    endforeach()
    set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
  endforeach()
endfunction()
