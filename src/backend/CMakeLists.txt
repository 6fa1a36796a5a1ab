hone_layer(backend USES device tune plan)

# One unit for each folder, so that they compile side by side.
set_target_properties(hone_backend PROPERTIES UNITY_BUILD_MODE GROUP)
foreach(folder cpu cpu/kernels gpu gpu/kernels)
  file(GLOB sources ${folder}/*.cpp)
  string(MAKE_C_IDENTIFIER ${folder} group)
  set_source_files_properties(${sources} PROPERTIES UNITY_GROUP ${group})
endforeach()
# Loading a model packs every block. In a large unit, the compiler stops inlining these loops' helpers.
set_source_files_properties(cpu/kernels/packing.cpp PROPERTIES COMPILE_OPTIONS -O3)

# Lowering includes every kernel's header, and so finds an operator's `kernel_for` with no list to keep.
foreach(target cpu gpu)
  file(GLOB headers CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} ${target}/kernels/*.h)
  list(TRANSFORM headers REPLACE ".+" "#include \"backend/\\0\"\n")
  string(JOIN "" includes ${headers})
  file(CONFIGURE OUTPUT ${target}_kernels.inc CONTENT "@includes@" @ONLY)
endforeach()

# The kernels' sources are embedded as text, and compiled when a model loads.
hone_embed(backend embedded_sources.inc "([a-z]+/)source/([^/]+)$" cpu/source/*.h gpu/source/*.h)
