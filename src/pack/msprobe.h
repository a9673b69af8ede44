// Reads the files of a pack by Huawei's `msprobe config_check` in the terms of our own.
#pragma once

#include <string_view>

#include "pack/pack.h"

namespace offramp {

bool is_msprobe_member(std::string_view name, const PackPlace& place);
bool msprobe_keeps_secrets(Section section);

// From lines of `name=version`.
Entry msprobe_packages(std::string_view text);

// Renames keys and removes secrets. With `beside_ours`, it counts only the random calls that our packs count.
void convert_from_msprobe(Section section, bool beside_ours, Entry& entry);

}  // namespace offramp
