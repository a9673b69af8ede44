// CANN's environment, which its set_env.sh provides.
#pragma once

#include <filesystem>

namespace offramp {

// Whether this process has it.
bool cann_is_set_up();

// The script of the CANN that the environment names, or else of one in its usual place; empty if there is none.
std::filesystem::path find_set_env();

// Gives this process the environment that sourcing the script leaves. Throws Error.
void source_script(const std::filesystem::path& script);

}  // namespace offramp
