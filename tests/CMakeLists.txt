srt_require(Catch2 "" catchorg/Catch2 v3.4.0)
if(NOT Catch2_FOUND)
  list(APPEND CMAKE_MODULE_PATH ${catch2_SOURCE_DIR}/extras)
endif()
include(Catch)

# These take far longer to optimize than to run.
file(GLOB quick_sources CONFIGURE_DEPENDS
     api/*.cpp cache/*.cpp jit/*.cpp release/*.cpp spec/*.cpp tools/*.cpp support/main.cpp)
add_library(srt_quick_tests OBJECT ${quick_sources})
target_compile_options(srt_quick_tests PRIVATE -O0)
target_link_libraries(srt_quick_tests PUBLIC srt_tools Catch2::Catch2)

add_subdirectory(emulator)

file(GLOB test_sources CONFIGURE_DEPENDS */*.cpp)
list(FILTER test_sources EXCLUDE REGEX /tests/emulator/)
list(REMOVE_ITEM test_sources ${quick_sources})
add_executable(sampling_rt_tests ${test_sources})
target_link_libraries(sampling_rt_tests PRIVATE srt_quick_tests)
add_dependencies(sampling_rt_tests sampling-rt srt_emulator)
srt_join_by_folder(srt_quick_tests sampling_rt_tests)

# Tests that run kernels share a cache; those that test the cache make their own.
set(properties TIMEOUT 600 SKIP_REGULAR_EXPRESSION "SKIPPED:"
               ENVIRONMENT SAMPLING_RT_CACHE_DIR=${PROJECT_BINARY_DIR}/test-cache)
catch_discover_tests(sampling_rt_tests TEST_SPEC "~[gpu]~[.]" WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
                     PROPERTIES ${properties})

# GPU tests take turns, since each fills the device.
set(gpu_properties RESOURCE_LOCK gpu)
catch_discover_tests(sampling_rt_tests TEST_SPEC "[gpu]" WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
                     PROPERTIES ${properties} ${gpu_properties})

function(srt_script_test name script)
  add_test(NAME ${name} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/${script} ${PROJECT_BINARY_DIR} ${ARGN}
           WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  set_tests_properties(${name} PROPERTIES ${properties} ${gpu_properties})
endfunction()

# A sanitized library cannot be linked into a plain program, or run under another sanitizer.
if(SAMPLING_RT_TOOLS AND NOT SAMPLING_RT_SANITIZE)
  srt_script_test("the examples build against the installed tree" scripts/installed.sh cpu)
  srt_script_test("gpu: an installed program builds, and then reuses" scripts/installed.sh cuda)
  srt_script_test("a program of each release prints what it did" scripts/released.sh cpu)
  srt_script_test("gpu: a program of each release prints what it did" scripts/released.sh cuda)
  srt_script_test("the commands of the fleet page work" scripts/fleet.sh cpu)
  srt_script_test("gpu: a moved read-only cache serves without NVRTC" scripts/fleet.sh cuda)
  srt_script_test("gpu: memcheck is clean" scripts/sanitize.sh memcheck)
  srt_script_test("gpu: racecheck is clean" scripts/sanitize.sh racecheck)
endif()

if(SAMPLING_RT_PYTHON)
  srt_script_test("the Python tests pass" scripts/python.sh ${Python_EXECUTABLE} cpu)
  srt_script_test("gpu: the Python tests pass" scripts/python.sh ${Python_EXECUTABLE} cuda)
  set_property(TEST "the Python tests pass" PROPERTY RESOURCE_LOCK)
  set_property(TEST "the Python tests pass" PROPERTY COST 1000)  # The longest starts first.
  set_tests_properties("the Python tests pass" "gpu: the Python tests pass" PROPERTIES TIMEOUT 1200)
endif()
