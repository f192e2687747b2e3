# AddressSanitizer and UBSan, for Clang: g++ takes several times as long to build the same checks, and to run them.
# Left to itself, Clang takes the system's standard library, which may be older than that of the g++ in use.
execute_process(COMMAND g++ -print-file-name= OUTPUT_VARIABLE gcc_directory OUTPUT_STRIP_TRAILING_WHITESPACE
                COMMAND_ERROR_IS_FATAL ANY)
string(APPEND CMAKE_CXX_FLAGS " --gcc-install-dir=${gcc_directory}")

set(ignore_list ${CMAKE_CURRENT_LIST_DIR}/sanitize-ignore.txt)
add_compile_options(-O1 -Werror -gline-tables-only -fsanitize=address,undefined -fno-sanitize-recover=all
                    -fsanitize-ignorelist=${ignore_list})
# Clang finds these inside RapidCheck; g++ reports ours.
add_compile_options(-Wno-deprecated-declarations)
add_compile_definitions(_GLIBCXX_ASSERTIONS)
add_link_options(-fsanitize=address,undefined)
if(TPGR_FUZZ)
  add_compile_options(-fsanitize=fuzzer-no-link
                      -fsanitize-coverage-ignorelist=${PROJECT_SOURCE_DIR}/fuzz/coverage-ignore.txt)
endif()
