file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(tpgr_cli ${sources})
set_target_properties(tpgr_cli PROPERTIES OUTPUT_NAME tpgr UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0
                                          RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
target_compile_definitions(tpgr_cli PRIVATE TPGR_VERSION="${PROJECT_VERSION}")
target_link_libraries(tpgr_cli PRIVATE tpgr tpgr_server CLI11::CLI11 fmt::fmt nlohmann_json::nlohmann_json)
if(NOT CMAKE_BUILD_TYPE STREQUAL Sanitize)
  # The server frees many small allocations on other threads. The library leaves the allocator to its host.
  pkg_check_modules(jemalloc REQUIRED IMPORTED_TARGET jemalloc)
  target_link_libraries(tpgr_cli PRIVATE PkgConfig::jemalloc)
endif()
# At -O3, CLI11 would be the longest step of the build. -O0 is no option, because the linker may use this
# file's copies of the standard library's inline functions everywhere.
set_source_files_properties(main.cpp PROPERTIES COMPILE_OPTIONS -O1 SKIP_UNITY_BUILD_INCLUSION ON)
