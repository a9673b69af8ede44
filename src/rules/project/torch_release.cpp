
#include <algorithm>
#include <format>
#include <map>

#include "rules/project/check.h"
#include "rules/project/versions.h"
#include "util/text.h"

namespace offramp {
namespace {

const Rule kTorchRelease({
    .id = "torch-release",
    .title = "Requirements that lack the torch release, or the plug-in, that the target needs",
    .reason = "Each vendor's plug-in is built for one release of torch, and refuses to load with another.",
    .example = "# requirements.txt\ntorch==1.13.1\n",
    .source = "pypi,gaudi-docs",
});

using Requirement = Outline::Requirement;
using RequirementList = std::vector<const Requirement*>;

// The release that --torch names. Without it, the newest that the constraints allow, or failing that the newest whose
// line they name: the user's choice of torch is not changed without need. Null if there is none.
const Row* fitting_release(const FileCheck& file, const Target& vendor, std::string_view versions) {
  const Table& releases = vendor.data("releases");
  if (file.project.torch_chosen) return releases.find(vendor.torch.text());
  const auto& rows = releases.rows();
  auto found =
      std::find_if(rows.rbegin(), rows.rend(), [&](const Row& row) { return version_meets(row["torch"], versions); });
  if (found == rows.rend()) {
    found = std::find_if(rows.rbegin(), rows.rend(),
                         [&](const Row& row) { return versions.contains(std::format("={}.", row.key())); });
  }
  return found == rows.rend() ? nullptr : &*found;
}

bool pins_a_cuda_build(const Requirement& requirement) { return requirement.versions.contains("+cu"); }

// A new requirement after `torch`, laid out like it.
Edit requirement_after(const FileCheck& file, const Requirement& torch, const std::string& added) {
  const Lines& lines = file.lines();
  const std::string_view line = lines.text(lines.line(file.offset(torch.written_name)));
  if (torch.syntax == Requirement::Syntax::Line) {
    const std::string_view indent(line.data(), trim(line).data());
    return file.after(line, std::format("{}{}{}", lines.newline(), indent, added));
  }
  const char quote = torch.written_name.data()[-1];
  const std::string_view indent(line.data(), torch.written_name.data() - 1);
  const std::string_view closing = file.text.substr(file.offset(torch.rest) + torch.rest.size(), 1);
  const std::string_view tail = trim(line.substr(std::min<size_t>(closing.data() + 1 - line.data(), line.size())));
  const bool has_comma = tail.starts_with(',');
  const std::string_view rest = trim(tail.substr(has_comma ? 1 : 0));
  if (!trim(indent).empty() || !(rest.empty() || rest.starts_with('#')))
    return file.after(closing, std::format(", {0}{1}{0}", quote, added));
  const std::string own_line = std::format("{0}{1}{2}{3}{2}", lines.newline(), indent, quote, added);
  return has_comma ? file.after(line, own_line + ",") : file.after(closing, "," + own_line);
}

bool is_rewritable(const FileCheck& file, const Requirement& requirement) {
  if (requirement.syntax == Requirement::Syntax::ListedString) {
    const std::string_view around = file.text.substr(file.offset(requirement.written_name) - 2);
    const char closing = file.text[file.offset(requirement.rest) + requirement.rest.size()];
    if (around[1] != closing || around[0] == closing) return false;
  }
  const bool only_a_marker =
      trim(requirement.rest).starts_with(';') && !requirement.rest.contains("--") && !requirement.rest.ends_with('\\');
  return requirement.syntax != Requirement::Syntax::Other && (requirement.rest.empty() || only_a_marker);
}

void add_torch_npu(FileCheck& file, const Requirement& torch, const RequirementList& list, const Row& release) {
  const std::string pin = std::format("=={}", release["torch"]);
  const std::string plugin = std::format("torch-npu=={}", release["torch_npu"]);
  const std::string message = std::format("Ascend needs {} with torch{}", plugin, pin);
  const std::string remedy = "Require both. " + file.vendor_advice("torch");
  const auto is_torch = [](const Requirement* other) { return other->name == "torch"; };
  if (!is_rewritable(file, torch) || std::ranges::count_if(list, is_torch) > 1) {
    const Level level = torch.list == "command" || torch.optional ? Level::Review : Level::Manual;
    return file.report(kTorchRelease, level, file.offset(torch.written_name), message, remedy);
  }
  const bool pinned = trim(torch.versions).starts_with("==") && version_meets(release["torch"], torch.versions);
  std::vector<Edit> edits;
  if (!pinned || pins_a_cuda_build(torch)) edits.push_back(file.replacing(torch.versions, pin));
  edits.push_back(requirement_after(file, torch, plugin + std::string(torch.rest)));
  edits.back().order = 1;
  // Each of these needs one release of torch. Left free, pip takes the one that fits.
  for (const Requirement* other : list) {
    if (!one_of(other->name, {"torchvision", "torchaudio"}) || !is_rewritable(file, *other)) continue;
    if (!pinned && (other->versions.contains("==") || other->versions.contains("<") || other->versions.contains("~"))) {
      edits.push_back(file.replacing(other->versions, ""));
    } else if (pins_a_cuda_build(*other)) {
      edits.push_back(file.replacing(other->versions.substr(other->versions.find('+')), ""));
    }
  }
  file.edit(kTorchRelease, torch.written_name, message, remedy, std::move(edits));
}

void check_existing_pair(FileCheck& file, const Requirement& torch, const Requirement& plugin) {
  const auto fits = [&](const Row& row) {
    return (!file.project.torch_chosen || row.key() == file.target.torch.text()) &&
           (torch.versions.contains(std::format("={}.", row.key())) || version_meets(row["torch"], torch.versions)) &&
           (plugin.versions.contains(std::format("={}.", row.key())) || version_meets(row["torch"], plugin.versions));
  };
  const auto& releases = file.target.data("releases").rows();
  if (std::ranges::any_of(releases, fits)) return;
  const Row* own = fitting_release(file, file.target, torch.versions);
  const Row& release = own != nullptr ? *own : releases.back();
  file.report(kTorchRelease, Level::Manual, file.offset(plugin.written_name),
              std::format("torch{} and torch-npu{} are no pair for this target", torch.versions, plugin.versions),
              std::format("Require torch=={} and torch-npu=={}.", release["torch"], release["torch_npu"]));
}

void check_torch(FileCheck& file, const Target& vendor, const Requirement& torch, const RequirementList& list) {
  const bool portable = file.target.vendor == Vendor::Portable;
  const uint32_t offset = file.offset(torch.written_name);
  const Row* release = fitting_release(file, vendor, torch.versions);
  if (release != nullptr && release->key() != vendor.torch.text() && (!portable || vendor.vendor == Vendor::Ascend)) {
    file.report(
        kTorchRelease, Level::Review, offset,
        std::format("This asks for torch {}, but the code was checked for {}", release->key(), vendor.torch.text()),
        std::format("Pass --torch {}, or set it in [tool.offramp].", release->key()));
  }
  const auto plugin = std::ranges::find_if(list, [](const auto* r) { return r->name == "torch-npu"; });
  if (vendor.vendor == Vendor::Ascend && plugin != list.end()) {
    if (!portable) check_existing_pair(file, torch, **plugin);
  } else if (vendor.vendor == Vendor::Ascend && release != nullptr && !portable) {
    add_torch_npu(file, torch, list, *release);
  } else if (release == nullptr || !version_meets((*release)["torch"], torch.versions) || pins_a_cuda_build(torch)) {
    const Row& known = release != nullptr ? *release : vendor.data("releases").rows().back();
    // Intel's bridge checks only the line, so another patch release may do.
    const bool may_do = vendor.vendor == Vendor::Gaudi && release != nullptr && !pins_a_cuda_build(torch);
    file.report(kTorchRelease, portable || may_do || torch.list == "command" ? Level::Review : Level::Manual, offset,
                std::format("torch{} is not a build that {} is known to run", torch.versions, vendor.title()),
                std::format("Allow torch {}, or name another release with --torch. {}", known["torch"],
                            file.vendor_advice("torch")));
  } else if (vendor.vendor == Vendor::Ascend) {
    file.report(
        kTorchRelease, Level::Advice, offset, "An Ascend machine also needs torch-npu",
        std::format("Install torch=={} and torch-npu=={} there.", (*release)["torch"], (*release)["torch_npu"]));
  }
}

const FileRule kCheckTorchRelease([](FileCheck& file) {
  std::map<std::string_view, RequirementList> lists;
  for (const Requirement& requirement : file.outline.requirements) {
    if (requirement.name.contains("torch")) lists[requirement.list].push_back(&requirement);
  }
  for (const auto& [name, list] : lists) {
    const auto torch = std::ranges::find_if(list, [](const Requirement* requirement) {
      return requirement->name == "torch" ||
             (requirement->name == "pytorch" && requirement->syntax == Requirement::Syntax::Other);
    });
    if (torch == list.end()) continue;
    for (const Target* vendor : file.target.vendors()) check_torch(file, *vendor, **torch, list);
  }
});

}  // namespace
}  // namespace offramp
