# Fails if a file of one layer includes a later layer. Run in src/ as
#   cmake -DLAYER=<layer> -DLAYERS=<all layers, lowest first> -P check_layer.cmake
cmake_minimum_required(VERSION 4.4)

list(FIND LAYERS ${LAYER} layer_index)
list(SUBLIST LAYERS ${layer_index} -1 later_layers)
list(POP_FRONT later_layers)
# A relative path could reach any layer.
list(APPEND later_layers "\\.\\.")
list(JOIN later_layers "|" forbidden_directories)

file(GLOB_RECURSE files ${LAYER}/*.h ${LAYER}/*.cpp)
foreach(file IN LISTS files)
  file(STRINGS ${file} includes ENCODING UTF-8 REGEX "^ *# *include *[\"<](\\./)*(${forbidden_directories})/")
  foreach(include IN LISTS includes)
    message(SEND_ERROR "${file}: `${include}` is against the order of the layers in src/CMakeLists.txt. "
                       "Move the shared code to src/${LAYER} or an earlier layer.")
  endforeach()
endforeach()
