# Every third-party library. Nothing is vendored.
include(FetchContent)

# Puts a library's licence in the wheel.
function(offramp_licence library file)
  if(SKBUILD)
    file(REAL_PATH ${file} file)
    install(FILES ${file} DESTINATION ${SKBUILD_METADATA_DIR}/licenses/libraries RENAME ${library}.txt)
  endif()
endfunction()

cmake_host_system_information(RESULT release QUERY DISTRIB_VERSION_CODENAME)
set(default_sources OFF)
if(release STREQUAL bookworm AND NOT OFFRAMP_DEVELOPER)
  set(default_sources ${PROJECT_BINARY_DIR}/sources)
endif()
set(OFFRAMP_SOURCES ${default_sources} CACHE STRING
    "A folder for the libraries' sources, which are then compiled in; OFF links this machine's libraries")

add_library(offramp_dependencies INTERFACE)
if(OFFRAMP_SOURCES)
  include(cmake/SourceLibraries.cmake)
else()
  include(cmake/SystemLibraries.cmake)
endif()
find_package(Threads REQUIRED)

# Debian's tree-sitter is too old for current grammars, so these come from their makers' source packages on PyPI.
macro(offramp_fetch name path sha256)
  FetchContent_Declare(${name} URL https://files.pythonhosted.org/packages/${path} URL_HASH SHA256=${sha256}
                       SOURCE_SUBDIR not-built)
  FetchContent_MakeAvailable(${name})
endmacro()

offramp_fetch(ts_runtime
  6f/ed/07c594be37b6fd8d4b43b1deb7acc03008a613bf0fa6e3e8576ebb5639fe/tree_sitter-0.27.0.tar.gz
  5ac47f29033af9c01b034f79f0234cde40d73a36976bce05256b3dbf05a2db4b)
offramp_fetch(ts_python
  b8/8b/c992ff0e768cb6768d5c96234579bf8842b3a633db641455d86dd30d5dac/tree_sitter_python-0.25.0.tar.gz
  b13e090f725f5b9c86aa455a268553c65cadf325471ad5b65cd29cac8a1a68ac)
# The 0.25.0 package lacks scanner.c; 0.23.6 has the scanner for the same external tokens.
offramp_fetch(ts_python_scanner
  1c/30/6766433b31be476fda6569a3a374c2220e45ffee0bff75460038a57bf23b/tree_sitter_python-0.23.6.tar.gz
  354bfa0a2f9217431764a631516f85173e9711af2c13dbd796a8815acfe505d9)
offramp_fetch(ts_bash
  8e/0e/f0108be910f1eef6499eabce517e79fe3b12057280ed398da67ce2426cba/tree_sitter_bash-0.25.1.tar.gz
  bfc0bdaa77bc1e86e3c6652e5a6e140c40c0a16b84185c2b63ad7cd809b88f14)

set(ts_lib ${ts_runtime_SOURCE_DIR}/tree_sitter/core/lib)
add_library(tree_sitter STATIC
  ${ts_lib}/src/lib.c ${PROJECT_SOURCE_DIR}/src/source/python_language.c
  ${ts_python_SOURCE_DIR}/src/parser.c ${ts_python_scanner_SOURCE_DIR}/src/scanner.c
  ${ts_bash_SOURCE_DIR}/src/parser.c ${ts_bash_SOURCE_DIR}/src/scanner.c)
target_include_directories(tree_sitter SYSTEM PUBLIC ${ts_lib}/include)
target_include_directories(tree_sitter PRIVATE ${ts_lib}/src ${ts_python_SOURCE_DIR}/src)
# The runtime is one large file, in which GCC stops inlining early unless it is allowed to grow.
target_compile_options(tree_sitter PRIVATE -w -O3 -fno-strict-aliasing -fno-semantic-interposition -fvisibility=hidden
  "$<$<C_COMPILER_ID:GNU>:-finline-limit=600;--param=inline-unit-growth=150>")
target_compile_definitions(tree_sitter PRIVATE NDEBUG TREE_SITTER_HIDE_SYMBOLS)

offramp_licence(tree-sitter ${ts_runtime_SOURCE_DIR}/LICENSE)
offramp_licence(tree-sitter-icu ${ts_lib}/src/unicode/LICENSE)
offramp_licence(tree-sitter-python ${ts_python_SOURCE_DIR}/LICENSE)
offramp_licence(tree-sitter-bash ${ts_bash_SOURCE_DIR}/LICENSE)

target_link_libraries(offramp_dependencies INTERFACE tree_sitter Threads::Threads)
if(NOT OFFRAMP_DEVELOPER)
  target_link_options(offramp_dependencies INTERFACE -static-libstdc++ -static-libgcc)
endif()
