cmake_minimum_required(VERSION 3.24)
project(offramp VERSION 0.1.0 LANGUAGES C CXX)

option(OFFRAMP_DEVELOPER "Treat warnings as errors and build the unit tests" OFF)
option(OFFRAMP_SANITIZE "Build with ASan and UBSan" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_FLAGS_RELEASE "-O2")

include(cmake/Dependencies.cmake)
include(cmake/Embed.cmake)

add_compile_options(-Wall -Wextra -Wshadow -Wno-missing-field-initializers)
if(OFFRAMP_DEVELOPER)
  add_compile_options(-Werror)
endif()
if(OFFRAMP_SANITIZE)
  add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all)
  add_link_options(-fsanitize=address,undefined)
endif()

# src/device is compiled on the user's machine, against their torch.
file(GLOB_RECURSE library_sources CONFIGURE_DEPENDS src/*.cpp)
list(FILTER library_sources EXCLUDE REGEX "^${PROJECT_SOURCE_DIR}/src/(cli|device)/")
offramp_embed(embedded_source data/* python/* src/device/* src/*.py src/*.html)

# An object library, because rules register themselves and nothing else refers to them.
add_library(offramp_core OBJECT ${library_sources} ${embedded_source})
target_include_directories(offramp_core PUBLIC src)
target_compile_definitions(offramp_core PUBLIC OFFRAMP_VERSION="${PROJECT_VERSION}")
target_link_libraries(offramp_core PUBLIC offramp_dependencies)

file(GLOB cli_sources CONFIGURE_DEPENDS src/cli/*.cpp)
add_executable(offramp ${cli_sources})
target_link_libraries(offramp PRIVATE offramp_core CLI11::CLI11)

if(OFFRAMP_DEVELOPER)
  file(GLOB_RECURSE test_sources CONFIGURE_DEPENDS tests/unit/*.cpp)
  add_executable(offramp_tests ${test_sources})
  target_link_libraries(offramp_tests PRIVATE offramp_core GTest::gtest_main)
endif()
