hone_test(doctor)

add_executable(doctor_probe probe.cpp)
target_link_libraries(doctor_probe PRIVATE hone_doctor)
target_compile_options(doctor_probe PRIVATE -O0)
target_compile_options(doctor_test PRIVATE -O0)
add_dependencies(doctor_test doctor_probe)
