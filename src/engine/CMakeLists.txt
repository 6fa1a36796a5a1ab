set(loop_files "/(batch|channel|health_check|sampling/[a-z_]+|step_loop|speculative/[a-z_]+|vision/sequence_images)\\.cpp$")
hone_layer(engine USES models place state schedule text EXCLUDE ${loop_files} LIBRARIES hone_step_loop)

# The step loop links no back end and no tokenizer, so scripts/test-threads builds it quickly.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources INCLUDE REGEX ${loop_files})
add_library(hone_step_loop STATIC ${sources})
target_link_libraries(hone_step_loop PUBLIC hone_state hone_schedule)
foreach(layer engine models device)  # the last two for plain types alone
  target_include_directories(hone_step_loop PUBLIC ${PROJECT_BINARY_DIR}/layers/${layer})
endforeach()
