# One program holds every target, so that they share a link and a lint. Without libFuzzer it has no `main`, and is
# defined only for the linter.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(tpgr_fuzz EXCLUDE_FROM_ALL ${sources})
set_target_properties(tpgr_fuzz PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
target_include_directories(tpgr_fuzz PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(tpgr_fuzz PRIVATE tpgr_internals tpgr_server LibArchive::LibArchive simdjson::simdjson)
target_link_options(tpgr_fuzz PRIVATE -fsanitize=fuzzer)
