#include "explain/examples.h"

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <memory>

#include "project/survey.h"
#include "util/files.h"
#include "util/text.h"

namespace offramp {
namespace {

struct Attempt {
  std::string flags;
  TargetChoice choice;
};

// The defaults first, then what narrows the facts.
std::vector<Attempt> attempts_for(const std::string& to) {
  std::vector<Attempt> attempts = {{"", {.to = to}}};
  for (const Row& chip : table("chips").rows()) {
    const std::string name(chip.key());
    if (chip["target"] == to) attempts.push_back({"--chip " + name, {.to = to, .chip = name}});
  }
  if (to == "gaudi") {
    for (const std::string mode : {"lazy", "compile"}) attempts.push_back({"--mode " + mode, {.to = to, .mode = mode}});
  }
  attempts.push_back({"--torch 2.1", {.to = to, .torch = "2.1"}});
  return attempts;
}

}  // namespace

std::string example_file_name(const Rule& rule) {
  const auto words = split(split(rule.example, '\n').front(), ' ');
  const bool names_file =
      words.size() == 2 && one_of(words[0], {"#", "//"}) && kind_by_name(words[1]) != FileKind::Other;
  return names_file ? std::filesystem::path(words[1]).filename().string() : "train.py";
}

std::vector<ExampleResult> scan_example(const Rule& rule) {
  namespace fs = std::filesystem;
  std::string folder = fs::temp_directory_path() / "offramp-XXXXXX";
  if (mkdtemp(folder.data()) == nullptr) fail_on_file("create", folder, errno);
  const std::shared_ptr<void> remover(nullptr, [&](void*) { fs::remove_all(folder); });
  const fs::path file = fs::path(folder) / example_file_name(rule);
  write_file(file, file.filename() == "train.py" ? rule.example : rule.example.substr(rule.example.find('\n') + 1));

  std::vector<ExampleResult> results;
  for (const Row& target : table("targets").rows()) {
    ExampleResult& result = results.emplace_back();
    result.title = target.key() == "portable" ? "portable" : target["title"];
    for (const auto& [flags, choice] : attempts_for(std::string(target.key()))) {
      const CheckOptions options{
          .target = Target::choose(choice), .verify_edits = false, .threads = 1, .list_unknown_apis = true};
      const auto findings = survey_project(walk_project(file, {}), options, false).findings;
      const auto found = std::ranges::find_if(findings, [&](auto& one) { return one.rule == rule.id; });
      if (found == findings.end()) continue;
      result.flags = flags;
      result.finding = *found;
      break;
    }
  }
  return results;
}

std::string source_text(std::string_view id) {
  const Row* row = table("sources").find(id);
  return std::string(row != nullptr ? (*row)["source"] : id);
}

}  // namespace offramp
