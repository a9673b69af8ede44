// `--follow`: finds installed packages and scans them.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "rules/scan/beyond_python.h"

namespace offramp {

// Each of `packages` is an import name, which the `python3` on PATH or beside offramp looks up without importing
// it, or a package's path. Throws Error.
std::shared_ptr<const PackageGraph> follow_packages(const std::vector<std::string>& packages, CheckOptions options);

}  // namespace offramp
