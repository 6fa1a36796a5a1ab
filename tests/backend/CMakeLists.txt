hone_test(backend)
