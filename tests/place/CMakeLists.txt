hone_test(place)
