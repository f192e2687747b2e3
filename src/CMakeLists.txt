# The layers of the library, lowest first. A layer may include only itself and those before it.
set(layers
    base kernels nn dataset io embedding tree policy evaluation store decision_log
    models/tpgr models/two_stage models/baselines model experiment api)

# Defines the object library tpgr_<layer>, and adds its objects to tpgr.
function(add_layer layer)
  string(REPLACE / _ target tpgr_${layer})
  file(GLOB_RECURSE files CONFIGURE_DEPENDS ${layer}/*.h ${layer}/*.cpp)
  add_custom_command(
    OUTPUT ${target}.checked
    COMMAND ${CMAKE_COMMAND} -DLAYER=${layer} "-DLAYERS=${layers}" -P ${PROJECT_SOURCE_DIR}/cmake/check_layer.cmake
    COMMAND ${CMAKE_COMMAND} -E touch ${CMAKE_CURRENT_BINARY_DIR}/${target}.checked
    DEPENDS ${files} ${CMAKE_CURRENT_LIST_FILE} ${PROJECT_SOURCE_DIR}/cmake/check_layer.cmake
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
    COMMENT "Checking the includes of src/${layer}" VERBATIM)
  add_library(${target} OBJECT ${files} ${target}.checked)
  target_include_directories(${target} PRIVATE . ${PROJECT_SOURCE_DIR}/include)
  target_link_libraries(${target} PRIVATE ${tpgr_dependencies})
  target_compile_definitions(${target} PRIVATE TPGR_VERSION="${PROJECT_VERSION}")

  # The same objects form the command, the Python module and libtpgr.so, which exports their symbols. Calls among
  # them stay direct, and may be inlined.
  set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET default
                                             VISIBILITY_INLINES_HIDDEN ON)
  target_compile_options(${target} PRIVATE -fno-semantic-interposition)
  # Most of a file's compile time is spent on the same headers, so a layer is a unity build. File-local names must
  # therefore be unique within a layer.
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 40)

  target_sources(tpgr PRIVATE $<TARGET_OBJECTS:${target}>)
  set_property(TARGET tpgr APPEND PROPERTY LAYER_OBJECTS $<TARGET_OBJECTS:${target}>)
endfunction()

foreach(layer IN LISTS layers)
  add_layer(${layer})
endforeach()

# Highway includes each kernel file once per instruction set, which a unity build would break.
set_target_properties(tpgr_kernels PROPERTIES UNITY_BUILD OFF)
# The kernels keep arrays of vectors, which SVE's sizeless types forbid; Arm uses NEON.
target_compile_definitions(
  tpgr_kernels PRIVATE "HWY_DISABLED_TARGETS=(HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128|HWY_SSSE3|HWY_AVX3_DL)")

add_subdirectory(experiment/report)
