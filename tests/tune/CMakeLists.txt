hone_test(tune hone_backend)
