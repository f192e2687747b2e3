add_test(NAME Install.AnOutsideProjectBuildsAndRunsTheExamples
         COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/outside_project ${PROJECT_BINARY_DIR})

# Never built: it gives the examples compile commands, for editors and clang-tidy.
file(GLOB examples CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/examples/cpp/*.cpp)
add_library(examples OBJECT EXCLUDE_FROM_ALL ${examples})
target_link_libraries(examples PRIVATE tpgr)
