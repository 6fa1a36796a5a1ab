find_package(ZLIB REQUIRED)
hone_layer(doctor USES plan models LIBRARIES ZLIB::ZLIB)
