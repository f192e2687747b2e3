# Other people's code goes into the binaries: Chart.js into the report, and libraries through their headers.
# Their terms ask that their notices go with it.
set(TPGR_BUNDLED_PACKAGES "" CACHE STRING "Debian packages whose shared libraries are shipped too")
set(compiled_in libboost-dev libcli11-dev libeigen3-dev libfast-float-dev libfmt-dev libhwy-dev
                libsimdjson-dev libtbb-dev libtomlplusplus-dev libxxhash-dev nlohmann-json3-dev)

if(SKBUILD)
  set(destination ${SKBUILD_METADATA_DIR}/licenses COMPONENT python)
else()
  set(destination ${CMAKE_INSTALL_DOCDIR}/notices)
endif()
install(FILES cmake/chart.js-notice.txt DESTINATION ${destination})
foreach(package IN LISTS compiled_in TPGR_BUNDLED_PACKAGES)
  file(REAL_PATH /usr/share/doc/${package}/copyright notice)
  install(FILES ${notice} DESTINATION ${destination} RENAME ${package}.txt OPTIONAL)
endforeach()
