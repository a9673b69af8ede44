#include "rules/project/check.h"

#include <format>

#include "util/text.h"

namespace offramp {
namespace {

std::vector<void (*)(FileCheck&)>& file_rules() {
  static std::vector<void (*)(FileCheck&)> checks;
  return checks;
}

}  // namespace

FileRule::FileRule(void (*check)(FileCheck&)) { file_rules().push_back(check); }

FileCheck::FileCheck(std::string path, std::string_view file_text, const Outline& file_outline,
                     const ProjectContext& context, const CheckOptions& options)
    : Recorder(std::move(path), file_text, options),
      text(file_text),
      outline(file_outline),
      project(context),
      target(context.target) {}

Edit FileCheck::replacing(std::string_view part, std::string replacement) const {
  return {offset(part), static_cast<uint32_t>(offset(part) + part.size()), std::move(replacement)};
}

Edit FileCheck::after(std::string_view part, std::string addition) const {
  return replacing(part.substr(part.size()), std::move(addition));
}

void FileCheck::edit(const Rule& rule, std::string_view part, std::string message, std::string remedy,
                     std::vector<Edit> edits) {
  if (outline.editable) {
    rewrite(rule, offset(part), std::move(message), std::move(remedy), std::move(edits));
  } else {
    report(rule, Level::Manual, offset(part), std::move(message), std::move(remedy));
  }
}

std::string FileCheck::vendor_advice(std::string_view topic) const {
  std::vector<std::string> parts;
  for (const Target* vendor : target.vendors()) {
    const std::string_view advice = (*vendor->data("tools").find(topic))["advice"];
    parts.push_back(vendor == &target ? std::string(advice) : std::format("{}: {}", vendor->title(), advice));
  }
  return join(parts, " ");
}

void FileCheck::run_rules() {
  for (const auto check : file_rules()) check(*this);
}

bool key_ends_with(std::string_view key, std::string_view ending) {
  return key.ends_with(ending) && (key.size() == ending.size() || key[key.size() - ending.size() - 1] == '.');
}

}  // namespace offramp
