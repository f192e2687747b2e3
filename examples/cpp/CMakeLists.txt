# A project of its own, which uses the installed library:
#   cmake -S examples/cpp -B build/examples -DCMAKE_PREFIX_PATH=PREFIX && cmake --build build/examples
cmake_minimum_required(VERSION 4.4)
project(tpgr_examples LANGUAGES CXX)

find_package(tpgr 0.1 REQUIRED)

file(GLOB examples CONFIGURE_DEPENDS [0-9]*.cpp)
foreach(example IN LISTS examples)
  cmake_path(GET example STEM name)
  add_executable(${name} ${example})
  target_link_libraries(${name} PRIVATE tpgr::tpgr)
endforeach()
