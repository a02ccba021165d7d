srt_require(CLI11 2.1 CLIUtils/CLI11 v2.4.2)

add_library(srt_tools STATIC
  common/gpu.cpp common/logits.cpp common/npy.cpp common/process.cpp common/safetensors.cpp common/tensor.cpp)
target_include_directories(srt_tools PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(srt_tools PUBLIC sampling_rt srt_core)

add_executable(sampling-rt
  cli/cache.cpp cli/device.cpp cli/doctor.cpp cli/log.cpp cli/main.cpp cli/model.cpp cli/prewarm.cpp
  cli/report.cpp cli/sample.cpp cli/topk.cpp cli/wanted.cpp)
target_link_libraries(sampling-rt PRIVATE srt_tools CLI11::CLI11)

add_executable(sampling-rt-bench
  bench/cell.cpp bench/filter_cell.cpp bench/host.cpp bench/inputs.cpp bench/lists.cpp
  bench/main.cpp bench/report.cpp bench/sample_cell.cpp bench/sampling.cpp bench/saved.cpp
  bench/search.cpp bench/selection.cpp bench/serving.cpp bench/stages.cpp bench/timer.cpp
  bench/verify_cell.cpp bench/work.cpp)
target_link_libraries(sampling-rt-bench PRIVATE srt_tools CLI11::CLI11)

srt_join_by_folder(srt_tools sampling-rt sampling-rt-bench)
