find_package(CLI11 REQUIRED)
hone_layer(cli USES doctor engine library connect server LIBRARIES CLI11::CLI11 hone_line_editor EXCLUDE "/main\\.cpp$")

add_executable(hone main.cpp)
target_link_libraries(hone PRIVATE hone_cli)
hone_embed(cli llama_flags.inc "/([a-z_]+)\\.txt$" llama_flags.txt)
