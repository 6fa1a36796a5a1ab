# test_device.py runs this, once it has installed a device.
add_executable(vulkan_test device_test.cpp machines_test.cpp)
target_include_directories(vulkan_test PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(vulkan_test PRIVATE hone_backend GTest::gtest_main GTest::gmock)

add_executable(split_test split_test.cpp)
target_include_directories(split_test PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(split_test PRIVATE hone_place GTest::gtest_main)
