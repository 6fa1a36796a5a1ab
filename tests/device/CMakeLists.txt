if(APPLE)
  return()
endif()

hone_test(device)
include(stubs.cmake)

add_executable(nvrtc_report nvrtc_report.cpp)
target_link_libraries(nvrtc_report PRIVATE hone_device)
