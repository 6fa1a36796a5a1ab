hone_test(place hone_step_loop)
