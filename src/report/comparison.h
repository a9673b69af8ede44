// A comparison of two packs in each format.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "pack/comparison.h"
#include "report/sheet.h"

namespace offramp {

std::string comparison_text(const Comparison& comparison);
std::string comparison_json(const Comparison& comparison);
std::string comparison_html(const Comparison& comparison);
// msprobe's sheets and columns.
std::vector<Sheet> comparison_sheets(const Comparison& comparison);

// Compares two packs and, unless `folder` is empty, leaves the unpacked packs and the reports there. Throws Error.
Comparison compare_into(const std::filesystem::path& bench, const std::filesystem::path& cmp,
                        const std::filesystem::path& folder);

}  // namespace offramp
