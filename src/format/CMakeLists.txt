hone_layer(format USES base LIBRARIES nlohmann_json::nlohmann_json)
# Loading a model decodes every block, and these loops are written to be unrolled and vectorised.
set_source_files_properties(types.cpp PROPERTIES COMPILE_OPTIONS -O3)
# The search for scales is sums over a group, which vectorise only if their order is free.
set_source_files_properties(quantize.cpp PROPERTIES COMPILE_OPTIONS
                            "-O3;-fassociative-math;-fno-signed-zeros;-fno-trapping-math")
