# Gives device_test three versions of NVRTC, each in a folder of its own and under NVIDIA's names.
set(stubs ${PROJECT_BINARY_DIR}/nvrtc-stubs)
target_compile_definitions(device_test PRIVATE HONE_STUBS="${stubs}")

function(stub_nvrtc major minor architectures)
  if(WIN32)
    set(names nvrtc64_${major}0_0.dll nvrtc-builtins64_${major}${minor}.dll)
  else()
    set(names libnvrtc.so.${major} libnvrtc-builtins.so.${major}.${minor})
  endif()
  list(GET names 1 builtins)
  foreach(name ${names})
    set(target stub_${major}_${minor}_${name})
    add_library(${target} SHARED ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/stub_nvrtc.cpp)
    target_compile_definitions(${target} PRIVATE MAJOR=${major} MINOR=${minor} ARCHITECTURES=${architectures}
                                                 BUILTINS="${builtins}")
    target_link_libraries(${target} PRIVATE ${CMAKE_DL_LIBS})
    set_target_properties(${target} PROPERTIES OUTPUT_NAME ${name} PREFIX "" SUFFIX "" ARCHIVE_OUTPUT_NAME ${target}
                          LIBRARY_OUTPUT_DIRECTORY ${stubs}/${major}.${minor}
                          RUNTIME_OUTPUT_DIRECTORY ${stubs}/${major}.${minor})
    add_dependencies(device_test ${target})
  endforeach()
endfunction()

stub_nvrtc(12 4 75,90)
stub_nvrtc(12 9 75,90,120)
stub_nvrtc(13 0 75,90,110,120)
