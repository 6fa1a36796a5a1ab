# The emulator's fibres would confuse a sanitizer.
if(WIN32 OR CMAKE_CROSSCOMPILING OR CMAKE_CXX_FLAGS_RELEASE MATCHES sanitize)
  return()
endif()

set(emulator HONE_EMULATOR="${PROJECT_BINARY_DIR}/emulator/libhone_emulator.so")

# Every back end's tests, in one program that skips those it cannot open. test_gpu.py runs it.
add_executable(gpu_test cards.cpp devices_test.cpp operators_test.cpp plans_test.cpp)
target_include_directories(gpu_test PRIVATE ${PROJECT_SOURCE_DIR}/tests ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(gpu_test PRIVATE hone_doctor GTest::gtest_main GTest::gmock)
target_compile_definitions(gpu_test PRIVATE ${emulator})
target_compile_options(gpu_test PRIVATE -O1)

if(CMAKE_SYSTEM_NAME STREQUAL Linux AND CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  add_subdirectory(emulator)
  add_dependencies(gpu_test hone_emulator)
  target_sources(gpu_test PRIVATE check_test.cpp counts_test.cpp emulator_test.cpp machines_test.cpp reload_test.cpp
                                  twins_test.cpp)
  target_link_libraries(gpu_test PRIVATE hone_emulated_machine)

  add_executable(kernel_report kernel_report.cpp)
  target_include_directories(kernel_report PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  target_link_libraries(kernel_report PRIVATE hone_models hone_place)
  target_compile_definitions(kernel_report PRIVATE ${emulator})

  add_executable(submission_report counting_device.cpp submission_report.cpp)
  target_include_directories(submission_report PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  target_link_libraries(submission_report PRIVATE hone_models hone_place)
  target_compile_options(submission_report PRIVATE -O1)

  file(READ wrappers.h text)
  file(CONFIGURE OUTPUT wrappers.inc CONTENT "R\"source(@text@)source\"" @ONLY)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS wrappers.h)
  set_source_files_properties(twins_test.cpp PROPERTIES COMPILE_OPTIONS "-O0;-Wno-unknown-pragmas")  # see call_path()
endif()
