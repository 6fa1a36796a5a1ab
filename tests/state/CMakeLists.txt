# The prefix cache is tested through the step loop, as it is used.
hone_test(state hone_step_loop)

# Run by test_one_answer.py.
add_executable(hone_one_answer one_answer.cpp)
target_include_directories(hone_one_answer PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(hone_one_answer PRIVATE hone_engine GTest::gtest)
