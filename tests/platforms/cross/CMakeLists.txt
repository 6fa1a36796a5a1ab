# Hone's layers up to the runner, and their tests, for a system whose libraries are not here. It needs only headers
# (from HEADERS, the toolchain's), GoogleTest's sources, and stand-ins for hwloc, GPUs and Windows's own Clang.
cmake_minimum_required(VERSION 3.25)
project(Hone VERSION 0.1.0 LANGUAGES CXX)
cmake_path(SET PROJECT_SOURCE_DIR NORMALIZE ${CMAKE_CURRENT_SOURCE_DIR}/../../..)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_UNITY_BUILD ON)  # as in the release preset
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers -ffp-contract=off)
add_link_options($<IF:$<BOOL:${WIN32}>,-static,-static-libstdc++> -static-libgcc)
find_package(Threads REQUIRED)
include(${PROJECT_SOURCE_DIR}/cmake/layers.cmake)

# Not the whole folder, which has the C library's neighbours for this machine too.
set(XXHASH_INCLUDE_DIR ${PROJECT_BINARY_DIR}/include)
file(MAKE_DIRECTORY ${XXHASH_INCLUDE_DIR})
foreach(name fmt spdlog nlohmann vulkan vk_video xxhash.h)
  file(CREATE_LINK ${HEADERS}/${name} ${XXHASH_INCLUDE_DIR}/${name} SYMBOLIC)
endforeach()
include_directories(SYSTEM ${XXHASH_INCLUDE_DIR})
file(TOUCH ${CMAKE_FIND_PACKAGE_REDIRECTS_DIR}/vulkanheaders-config.cmake)
add_library(libraries STATIC libraries.cpp)
target_compile_definitions(libraries PUBLIC SPDLOG_COMPILED_LIB SPDLOG_FMT_EXTERNAL)
foreach(name fmt::fmt spdlog::spdlog nlohmann_json::nlohmann_json Vulkan::Headers)
  add_library(${name} ALIAS libraries)
endforeach()
set(hwloc libraries)

if(WIN32)
  find_program(host_clang clang-21 REQUIRED)
  add_executable(clang_relay clang_relay.cpp)
  target_compile_definitions(clang_relay PRIVATE HOST_CLANG="${host_clang}")
  target_link_options(clang_relay PRIVATE -municode)
  set(HONE_CLANG ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/clang_relay.exe)
endif()

foreach(layer base format graph models device tune plan backend)
  add_subdirectory(${PROJECT_SOURCE_DIR}/src/${layer} ${layer})
endforeach()
foreach(layer base device backend)
  get_target_property(sources hone_${layer} SOURCES)
  list(FILTER sources EXCLUDE REGEX "/topology\\.cpp$|/src/(backend/gpu|device/metal)/")
  set_target_properties(hone_${layer} PROPERTIES SOURCES "${sources}")
endforeach()
target_sources(hone_base PRIVATE topology.cpp)

set(google /usr/src/googletest)
add_library(google STATIC ${google}/googletest/src/gtest-all.cc ${google}/googlemock/src/gmock-all.cc
                          ${google}/googletest/src/gtest_main.cc)
target_include_directories(google SYSTEM PUBLIC ${google}/googletest/include ${google}/googlemock/include
                           PRIVATE ${google}/googletest ${google}/googlemock)
target_compile_options(google PUBLIC -O0)
set_target_properties(google PROPERTIES UNITY_BUILD OFF)

set(tests ${PROJECT_SOURCE_DIR}/tests)
include_directories(${tests})
add_executable(base_child ${tests}/base/child.cpp)
target_link_libraries(base_child PRIVATE hone_base $<$<BOOL:${WIN32}>:hone_line_editor>)
add_executable(base_test ${tests}/base/system_test.cpp ${tests}/base/thread_pool_test.cpp)
target_link_libraries(base_test PRIVATE hone_base google)

add_executable(device_test ${tests}/device/nvrtc_test.cpp)
target_link_libraries(device_test PRIVATE hone_device google)
include(${tests}/device/stubs.cmake)

set(gpu ${PROJECT_SOURCE_DIR}/src/backend/gpu)
target_sources(hone_backend PRIVATE ${gpu}/cpu_experts.cpp ${gpu}/kernels/code.cpp ${gpu}/kernels/kernel.cpp
                                    ${gpu}/kernels/packing.cpp)
add_executable(runner_test ${tests}/backend/cpu_experts_test.cpp ${tests}/backend/operators_test.cpp
                           ${tests}/backend/runner_test.cpp)
target_compile_definitions(runner_test PRIVATE HONE_EMULATED)
target_link_libraries(runner_test PRIVATE hone_backend google)
add_executable(hone_logits ${tests}/models/logits.cpp placement.cpp
                           ${PROJECT_SOURCE_DIR}/src/engine/speculative/mtp_layer.cpp
                           ${PROJECT_SOURCE_DIR}/src/engine/speculative/proposer.cpp)
target_include_directories(hone_logits PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(hone_logits PRIVATE hone_models hone_backend)
