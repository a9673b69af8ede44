# Compiles the libraries of sources.txt, from the folder OFFRAMP_SOURCES.
set(from ${OFFRAMP_SOURCES})
cmake_path(ABSOLUTE_PATH from BASE_DIRECTORY ${PROJECT_SOURCE_DIR})
execute_process(COMMAND bash ${CMAKE_CURRENT_LIST_DIR}/fetch-sources ${from} RESULT_VARIABLE failed)
if(failed)
  message(FATAL_ERROR "Cannot fetch the libraries' sources, which takes Debian 12. To use this machine's libraries, "
                      "set CMAKE_ARGS=-DOFFRAMP_SOURCES=OFF")
endif()
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/sources.txt)

file(STRINGS ${CMAKE_CURRENT_LIST_DIR}/sources.txt rows REGEX "^[^# ]+ +[^- ]")
foreach(row IN LISTS rows)
  string(REGEX MATCH "^([^ ]+) +([^ ]+)" row "${row}")
  offramp_licence(${CMAKE_MATCH_1} ${from}/${CMAKE_MATCH_1}/${CMAKE_MATCH_2})
endforeach()

# offramp_compile(PACKAGE GLOB...)
function(offramp_compile package)
  list(TRANSFORM ARGN PREPEND ${from}/${package}/)
  file(GLOB sources ${ARGN})
  add_library(${package} OBJECT ${sources})
  target_include_directories(${package} PRIVATE ${headers})
  set_target_properties(${package} PROPERTIES C_STANDARD 17)  # C23 has no place for zlib's way of defining functions
  target_compile_options(${package} PRIVATE -w -O2 -fvisibility=hidden)
  target_compile_definitions(${package} PRIVATE NDEBUG _LARGEFILE64_SOURCE)
  target_link_libraries(c_libraries PRIVATE ${package})
endfunction()

set(xxhash_headers ${from}/xxhash)
set(headers cli11/include libdeflate libxlsxwriter/include libyaml/include nlohmann-json3/include
            rapidjson/include tomlplusplus/include xxhash zlib .)  # the last is for <minizip/zip.h>
list(TRANSFORM headers PREPEND ${from}/)

add_library(c_libraries STATIC)
offramp_compile(zlib adler32.c crc32.c deflate.c inf*.c trees.c zutil.c)
offramp_compile(minizip ioapi.c unzip.c zip.c)
offramp_compile(libdeflate lib/crc32.c lib/deflate_*compress.c lib/utils.c lib/*/cpu_features.c)
offramp_compile(libyaml src/*.c)
offramp_compile(libxlsxwriter src/*.c third_party/tmpfileplus/*.c)
target_compile_definitions(minizip PRIVATE NOCRYPT NOUNCRYPT)
target_compile_definitions(libyaml PRIVATE
  YAML_VERSION_MAJOR=0 YAML_VERSION_MINOR=2 YAML_VERSION_PATCH=5 YAML_VERSION_STRING="0.2.5")
target_compile_definitions(libxlsxwriter PRIVATE USE_SYSTEM_MINIZIP USE_NO_MD5)  # MD5 serves only images

target_include_directories(offramp_dependencies SYSTEM INTERFACE ${headers})
target_compile_definitions(offramp_dependencies INTERFACE USE_SYSTEM_MINIZIP)
target_link_libraries(offramp_dependencies INTERFACE c_libraries)

if(OFFRAMP_DEVELOPER)
  add_subdirectory(${from}/googletest googletest EXCLUDE_FROM_ALL)
endif()
