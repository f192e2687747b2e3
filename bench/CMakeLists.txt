foreach(name calls paper step)
  add_executable(bench_${name} ${name}.cpp)
  target_link_libraries(bench_${name} PRIVATE tpgr_internals nlohmann_json::nlohmann_json)
endforeach()

# Slow to compile, so only bench/run builds it.
add_executable(bench_load_generator EXCLUDE_FROM_ALL live/load_generator.cpp)
target_link_libraries(bench_load_generator PRIVATE Boost::headers fmt::fmt)
