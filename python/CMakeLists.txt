find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

set(package ${CMAKE_CURRENT_BINARY_DIR}/tpgr)
file(GLOB sources CONFIGURE_DEPENDS binding/*.cpp)
nanobind_add_module(tpgr_python NB_SUPPRESS_WARNINGS NB_DOMAIN tpgr ${sources})
set_target_properties(tpgr_python PROPERTIES OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY ${package}
                                             UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
target_compile_definitions(tpgr_python PRIVATE TPGR_VERSION="${PROJECT_VERSION}")
target_link_libraries(tpgr_python PRIVATE tpgr)
# nanobind's own sources are not ours to lint.
set_target_properties(nanobind-static PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
target_compile_options(nanobind-static PRIVATE -w)

if(SKBUILD)
  install(TARGETS tpgr_python LIBRARY DESTINATION tpgr COMPONENT python)
  install(TARGETS tpgr_cli RUNTIME DESTINATION ${SKBUILD_SCRIPTS_DIR} COMPONENT python)
else()
  # So that this build directory works as PYTHONPATH.
  file(MAKE_DIRECTORY ${package})
  file(GLOB files RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/tpgr CONFIGURE_DEPENDS tpgr/*.py tpgr/*.pyi tpgr/py.typed)
  foreach(name IN LISTS files)
    file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/tpgr/${name} ${package}/${name} SYMBOLIC)
  endforeach()
endif()
