# Its CMake package would also ask for the HTTP libraries of the parts that we do not use.
find_library(PROMETHEUS_CORE prometheus-cpp-core REQUIRED)

add_library(tpgr_server STATIC)
set_target_properties(tpgr_server PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
foreach(directory service learning http)
  file(GLOB sources CONFIGURE_DEPENDS ${directory}/*.cpp)
  target_sources(tpgr_server PRIVATE ${sources})
  set_source_files_properties(${sources} PROPERTIES UNITY_GROUP ${directory})
endforeach()
target_include_directories(tpgr_server PUBLIC . ${PROJECT_SOURCE_DIR}/src)
target_compile_definitions(tpgr_server PRIVATE TPGR_VERSION="${PROJECT_VERSION}")
target_link_libraries(tpgr_server PUBLIC tpgr PRIVATE Boost::headers fmt::fmt simdjson::simdjson SQLite3::SQLite3
                                  PkgConfig::hiredis ${PROMETHEUS_CORE} Threads::Threads)

# Each becomes a string literal for http/assets.h.
foreach(path page/index.html page/page.js page/page.css http/openapi.json.in)
  file(READ ${path} text)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${path})
  cmake_path(GET path FILENAME name)
  file(CONFIGURE OUTPUT ${name}.inc CONTENT "R\"asset(@text@)asset\"\n" @ONLY)
endforeach()
target_include_directories(tpgr_server PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
