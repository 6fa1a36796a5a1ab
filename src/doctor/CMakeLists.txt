find_package(ZLIB REQUIRED)
hone_layer(doctor USES place models LIBRARIES ZLIB::ZLIB)
