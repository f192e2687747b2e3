# What `cmake --install` and the Debian package hold. The installed library is a shared one, so its users
# need none of the packages that it was built with.
include(CMakePackageConfigHelpers)

get_target_property(layer_objects tpgr LAYER_OBJECTS)
add_library(tpgr_shared SHARED ${layer_objects})
target_link_libraries(tpgr_shared PRIVATE tpgr)
target_link_options(tpgr_shared PRIVATE LINKER:-Bsymbolic-functions LINKER:--no-undefined)
target_compile_features(tpgr_shared INTERFACE cxx_std_23)
# Before version 1, a minor version may change the interface.
set_target_properties(tpgr_shared PROPERTIES OUTPUT_NAME tpgr EXPORT_NAME tpgr VERSION ${PROJECT_VERSION}
                                             SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
write_basic_package_version_file(tpgr-config-version.cmake COMPATIBILITY SameMinorVersion)

set(config_directory ${CMAKE_INSTALL_LIBDIR}/cmake/tpgr)
install(TARGETS tpgr_cli)
install(TARGETS tpgr_shared EXPORT tpgr INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/ TYPE INCLUDE)
install(EXPORT tpgr NAMESPACE tpgr:: FILE tpgr-config.cmake DESTINATION ${config_directory})
install(FILES ${PROJECT_BINARY_DIR}/tpgr-config-version.cmake DESTINATION ${config_directory})
install(FILES README.md TYPE DOC)
install(DIRECTORY docs examples TYPE DOC PATTERN __pycache__ EXCLUDE)

set(CPACK_GENERATOR DEB)
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_MAINTAINER ${PROJECT_NAME})
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION "The tpgr command, and the C++ library with its headers and CMake package.")
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
include(CPack)
