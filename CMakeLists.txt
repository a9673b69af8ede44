cmake_minimum_required(VERSION 3.24)
file(STRINGS pyproject.toml version_line REGEX "^version = ")
string(REGEX MATCH "[0-9.]+" version "${version_line}")
project(offramp VERSION ${version} LANGUAGES C CXX)

option(OFFRAMP_DEVELOPER "Treat warnings as errors and build the unit tests" OFF)
option(OFFRAMP_SANITIZE "Build with ASan and UBSan" OFF)
option(OFFRAMP_UNITY "Compile the files of a folder in batches, which makes a fresh build several times faster" ON)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_FLAGS_RELEASE "-O2")

include(cmake/Dependencies.cmake)
include(cmake/Embed.cmake)
include(cmake/Unity.cmake)

# Loaded into other programs, so it is built without the sanitizers.
add_library(keep_python_path MODULE src/wrap/keep_python_path.c)
set_target_properties(keep_python_path PROPERTIES PREFIX "")
include(cmake/Fingerprint.cmake)

add_compile_options(-Wall -Wextra -Wshadow -Wno-missing-field-initializers)
# GCC 12 sees overlapping copies inside std::string where there are none (its bug 105329).
add_compile_options($<$<CXX_COMPILER_ID:GNU>:-Wno-restrict>)
if(OFFRAMP_DEVELOPER)
  add_compile_options(-Werror)
endif()
if(OFFRAMP_SANITIZE)
  add_compile_options(-g1 -fsanitize=address,undefined -fno-sanitize-recover=all -D_GLIBCXX_ASSERTIONS)
  add_link_options(-fsanitize=address,undefined)
endif()

# src/device is compiled on the user's machine, against their torch.
file(GLOB_RECURSE library_sources CONFIGURE_DEPENDS src/*.cpp)
list(FILTER library_sources EXCLUDE REGEX "^${PROJECT_SOURCE_DIR}/src/(cli|pack/fingerprint|device)/")
offramp_embed(embedded_source "keep_python_path.so;fingerprint.so" data/* python/* src/device/* src/*.py src/*.html)

# An object library, because rules register themselves and nothing else refers to them.
add_library(offramp_core OBJECT ${library_sources} ${embedded_source})
add_dependencies(offramp_core keep_python_path fingerprint)
target_include_directories(offramp_core PUBLIC src)
target_compile_definitions(offramp_core PUBLIC OFFRAMP_VERSION="${PROJECT_VERSION}")
target_link_libraries(offramp_core PUBLIC offramp_dependencies)
offramp_unity(offramp_core ${library_sources})

file(GLOB cli_sources CONFIGURE_DEPENDS src/cli/*.cpp)
add_executable(offramp ${cli_sources})
target_link_libraries(offramp PRIVATE offramp_core CLI11::CLI11)
offramp_unity(offramp ${cli_sources})

if(SKBUILD)
  install(TARGETS offramp DESTINATION ${SKBUILD_SCRIPTS_DIR})
else()
  install(TARGETS offramp)
endif()

if(OFFRAMP_DEVELOPER)
  file(GLOB_RECURSE test_sources CONFIGURE_DEPENDS tests/unit/*.cpp)
  add_executable(offramp_tests ${test_sources})
  target_link_libraries(offramp_tests PRIVATE offramp_core GTest::gtest_main)
  target_compile_options(offramp_tests PRIVATE -O0)
  offramp_unity(offramp_tests ${test_sources})
endif()
