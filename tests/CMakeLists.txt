find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)
include(GoogleTest)

# A program for each directory, compiled as one unit, because most of a test file's compile time is the same
# headers.
file(GLOB directories RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} CONFIGURE_DEPENDS *)
foreach(directory IN LISTS directories)
  file(GLOB sources CONFIGURE_DEPENDS ${directory}/*_test.cpp)
  if(NOT sources)
    continue()
  endif()
  set(program test_${directory})
  add_executable(${program} ${sources})
  target_include_directories(${program} PRIVATE .)
  target_link_libraries(${program} PRIVATE tpgr_internals GTest::gmock_main rapidcheck
                                           nlohmann_json::nlohmann_json LibArchive::LibArchive)
  target_compile_definitions(${program} PRIVATE TPGR_SOURCE_DIR="${PROJECT_SOURCE_DIR}"
                                                TPGR_BINARY_DIR="${PROJECT_BINARY_DIR}")
  # Optimising test bodies takes far longer than running them.
  target_compile_options(${program} PRIVATE -O0)
  set_target_properties(${program} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
  gtest_discover_tests(${program} DISCOVERY_MODE PRE_TEST PROPERTIES ENVIRONMENT "RC_PARAMS=seed=1")
endforeach()
add_dependencies(test_cli tpgr_cli)
add_dependencies(test_experiment tpgr_cli)
target_link_libraries(test_server PRIVATE tpgr_server SQLite3::SQLite3)
target_link_libraries(test_decision_log PRIVATE tpgr_server SQLite3::SQLite3)
