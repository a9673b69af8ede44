
#include <algorithm>
#include <format>

#include "rules/project/check.h"
#include "util/text.h"

namespace offramp {
namespace {

const Rule kCudaRequirement({
    .id = "cuda-requirement",
    .title = "A requirement that is built for CUDA",
    .reason = "It fails to install or to load on a machine without CUDA, or brings in the wrong build of torch.",
    .example = "# requirements.txt\nflash-attn==2.7.4\n",
    .source = "pypi",
});

void check_package(FileCheck& file, const Outline::Requirement& requirement) {
  static const Table& packages = table("requirements");
  const auto row = std::find_if(packages.rows().begin(), packages.rows().end(),
                                [&](const Row& known) { return fits_pattern(requirement.name, known.key()); });
  if (row == packages.rows().end()) return;
  const Level level = requirement.optional          ? Level::Advice
                      : (*row)["level"] == "manual" ? Level::Manual
                                                    : Level::Review;
  const bool portable = file.target.vendor == Vendor::Portable;
  file.report(kCudaRequirement, level, file.offset(requirement.written_name),
              std::format("`{}` is built for CUDA", requirement.written_name),
              portable ? "Move it to an extra, or a file of its own, that only CUDA machines install."
                       : std::string((*row)["remedy"]));
}

void check_index(FileCheck& file, std::string_view text) {
  const size_t at = text.find("/whl/");
  if (at == std::string_view::npos || !text.substr(at).contains("/cu")) return;
  file.report(kCudaRequirement, Level::Review, file.offset(text), "This index serves CUDA builds of PyTorch",
              file.vendor_advice("torch"));
}

const FileRule kCheckCudaPackages([](FileCheck& file) {
  for (const Outline::Requirement& requirement : file.outline.requirements) check_package(file, requirement);
  for (const Outline::Setting& setting : file.outline.settings) check_index(file, setting.value);
});

}  // namespace
}  // namespace offramp
