# Batches a target's sources by folder. Each batch pays for the standard library's templates anew, so the small folders
# share one.
function(offramp_unity target)
  set(small_folders "^src/(explain|redirect|rules|targets|util|wrap)$")
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${OFFRAMP_UNITY} UNITY_BUILD_MODE GROUP)
  foreach(source IN LISTS ARGN)
    cmake_path(RELATIVE_PATH source BASE_DIRECTORY ${PROJECT_SOURCE_DIR} OUTPUT_VARIABLE relative)
    cmake_path(GET relative PARENT_PATH folder)
    string(REGEX REPLACE ${small_folders} small folder ${folder})
    string(MAKE_C_IDENTIFIER ${folder} group)
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
  endforeach()
endfunction()
