hone_test(plan)
