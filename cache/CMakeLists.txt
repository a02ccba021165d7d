add_library(srt_cache STATIC digest.cpp entry.cpp folder.cpp lock.cpp prune.cpp store.cpp)
target_link_libraries(srt_cache PUBLIC Threads::Threads)
target_include_directories(srt_cache PUBLIC ${PROJECT_SOURCE_DIR})
target_include_directories(srt_cache SYSTEM PRIVATE ${SAMPLING_RT_XXHASH_INCLUDE})
