cmake_minimum_required(VERSION 4.4)
project(tpgr VERSION 0.1.0 DESCRIPTION "An interactive recommender" LANGUAGES CXX)

# scripts/check-toolchain reads this line and the first.
set(minimum_gcc_version 16)
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS minimum_gcc_version)
  message(FATAL_ERROR "tpgr needs GCC ${minimum_gcc_version} or later, and ${CMAKE_CXX_COMPILER} is "
                      "${CMAKE_CXX_COMPILER_VERSION}. Delete ${PROJECT_BINARY_DIR}, and set CXX to a newer one.")
endif()

option(TPGR_DEVELOPER "Also define the tests and benchmarks" OFF)
option(TPGR_FUZZ "In the Sanitize build, let libFuzzer follow the code" OFF)
option(TPGR_PYTHON "Also define the Python module" OFF)

set(CMAKE_CXX_STANDARD 23)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
# There are no modules, and a file that is scanned for them is left out of unity builds.
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
add_compile_options(-Wall -Wextra -Wshadow -Wno-missing-field-initializers -fno-math-errno)
if(CMAKE_BUILD_TYPE STREQUAL Sanitize)
  include(cmake/sanitize.cmake)
endif()

find_package(PkgConfig REQUIRED)
find_package(Boost CONFIG REQUIRED)
find_package(CLI11 REQUIRED)
# Eigen 3.4.0 rejects a version range that spans major versions, and Eigen 5 rejects a request for 3.4.
find_package(Eigen3 REQUIRED NO_MODULE)
if(Eigen3_VERSION VERSION_LESS 3.4)
  message(FATAL_ERROR "tpgr needs Eigen 3.4 or later, and ${Eigen3_DIR} has ${Eigen3_VERSION}.")
endif()
find_package(FastFloat REQUIRED)
find_package(fmt REQUIRED)
find_package(hwy REQUIRED)
find_package(LibArchive REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(simdjson REQUIRED)
find_package(SQLite3 REQUIRED)
find_package(TBB REQUIRED)
find_package(Threads REQUIRED)
find_package(tomlplusplus REQUIRED)
find_package(ZLIB REQUIRED)
pkg_check_modules(hiredis REQUIRED IMPORTED_TARGET hiredis)
pkg_check_modules(xxhash REQUIRED IMPORTED_TARGET libxxhash)

set(tpgr_dependencies
    Boost::headers Eigen3::Eigen FastFloat::fast_float fmt::fmt hwy::hwy LibArchive::LibArchive
    nlohmann_json::nlohmann_json simdjson::simdjson SQLite3::SQLite3 TBB::tbb Threads::Threads
    tomlplusplus::tomlplusplus PkgConfig::hiredis PkgConfig::xxhash ZLIB::ZLIB)

add_library(tpgr STATIC)
add_library(tpgr::tpgr ALIAS tpgr)
target_include_directories(tpgr INTERFACE include)
target_link_libraries(tpgr PRIVATE ${tpgr_dependencies})
add_subdirectory(src)
add_subdirectory(apps/server)
add_subdirectory(apps/cli)
if(TPGR_PYTHON)
  add_subdirectory(python)
  target_link_options(tpgr_python PRIVATE LINKER:--exclude-libs,ALL)
endif()

include(GNUInstallDirs)
include(cmake/notices.cmake)
if(NOT SKBUILD AND NOT CMAKE_BUILD_TYPE STREQUAL Sanitize)
  include(cmake/install.cmake)
endif()

if(TPGR_DEVELOPER)
  # Tests and benchmarks reach past the public API.
  add_library(tpgr_internals INTERFACE)
  target_include_directories(tpgr_internals INTERFACE src)
  target_link_libraries(tpgr_internals INTERFACE tpgr Eigen3::Eigen fmt::fmt hwy::hwy TBB::tbb)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(fuzz)
  if(NOT CMAKE_BUILD_TYPE STREQUAL Sanitize)
    add_subdirectory(bench)
    add_subdirectory(tests/install)
  endif()
endif()
