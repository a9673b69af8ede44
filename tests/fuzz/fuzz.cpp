// libFuzzer's entry to offramp's readers. `./dev fuzz` builds it, and run.py seeds and runs it.
// An input is a line of words, which stand for flags, and then files, each after a line `## file: NAME`.
#include <unistd.h>

#include <cstdlib>
#include <map>
#include <random>

#include "cluster/new_table.h"
#include "cluster/rank_table.h"
#include "pack/launch.h"
#include "pack/secrets.h"
#include "project/job.h"
#include "report/comparison.h"
#include "report/formats.h"
#include "util/error.h"
#include "util/files.h"
#include "util/text.h"

namespace offramp {
namespace {

namespace fs = std::filesystem;

struct Input {
  std::string_view words;
  std::map<std::string, std::string> files;

  explicit Input(std::string_view text) : words(text.substr(0, text.find('\n'))) {
    constexpr std::string_view kHeading = "\n## file: ";
    for (size_t at = text.find(kHeading); at != std::string_view::npos;) {
      const size_t name = at + kHeading.size(), end = text.find('\n', name);
      if (end == std::string_view::npos) break;
      at = text.find(kHeading, end + 1);
      files[std::string(text.substr(name, end - name))] = text.substr(end + 1, at - end - 1);
    }
    std::erase_if(files, [](const auto& file) { return leads_outside(file.first, file.second); });
  }

  // By its own name, or by a path that it holds.
  static bool leads_outside(const std::string& name, std::string_view text) {
    const bool holds_path = name == "hosts" || (name.ends_with(".toml") && text.contains("baseline"));
    return name.empty() || name.starts_with('/') || name.contains("..") || name.contains({"\0", 1}) ||
           name.contains(".git/") || name.ends_with(".git") || (holds_path && text.contains("/"));
  }

  [[nodiscard]] std::string choice(std::initializer_list<std::string_view> options) const {
    for (const std::string_view word : split(words, ' ')) {
      if (one_of(word, options)) return std::string(word);
    }
    return "";
  }

  void write() const {
    for (const auto& [name, text] : files) {
      make_folder(fs::absolute(name).parent_path());
      write_file(name, text);
    }
  }
};

// An Error is a proper answer to bad input. Any other exception is a fault.
void attempt(const std::function<void()>& work) {
  try {
    work();
  } catch (const Error&) {
    return;
  }
}

void fuzz_project(const Input& input) {
  input.write();
  attempt([&] {
    const Report report = scan_project({.input = ".",
                                        .distributed = !input.choice({"--distributed"}).empty(),
                                        .target = {.to = input.choice({"ascend", "gaudi", "portable"}),
                                                   .chip = input.choice({"910", "a3"}),
                                                   .torch = input.choice({"2.1"}),
                                                   .mode = input.choice({"lazy", "compile"})},
                                        .baseline = input.files.contains("baseline") ? "baseline" : "",
                                        .threads = 1,
                                        .wants_diff = true});
    format_text(report, false);
    format_json(report);
    format_sarif(report);
  });
  LaunchFacts facts;
  for (const auto& file : input.files) attempt([&] { add_launch_file(file.first, facts); });
  Secrets secrets;
  secrets.learn(facts.hyperparameters);
  format_entry({secrets.removed_from(facts.hyperparameters)});
}

void fuzz_cluster(const Input& input) {
  input.write();
  const std::string chip = input.choice({"910", "a2", "a3"});
  std::vector<std::string> tables;
  for (const auto& [name, text] : input.files) {
    if (name.ends_with(".json")) tables.push_back(name);
  }
  for (const std::string& name : tables) attempt([&] { check_rank_table(RankTable::read(name), chip); });
  if (!tables.empty()) attempt([&] { merged_rank_table(tables, "", chip); });
  attempt([&] { new_rank_table(read_host_file("hosts"), "", chip); });
}

// A changed zip seldom gets past its checksums, so a pack may also be given as its files, under a/ or b/.
void fuzz_packs(const Input& input) {
  for (const std::string side : {"a", "b"}) {
    std::map<std::string, std::string> members;
    for (const auto& [name, text] : input.files) {
      if (name.starts_with(side + "/")) members[name.substr(2)] = text;
    }
    const auto whole = input.files.find(side + ".zip");
    whole != input.files.end() ? write_file(whole->first, whole->second) : write_zip(side + ".zip", members);
  }
  const Comparison comparison = compare_into("a.zip", "b.zip", "");
  comparison_text(comparison);
  comparison_json(comparison);
  comparison_sheets(comparison);
}

// Changes of single bytes seldom leave code valid. These mostly do, and give the rewriter layouts that no test has.
std::string laid_out_anew(std::string_view text, std::minstd_rand& random) {
  static const std::vector<std::pair<std::string_view, std::string_view>> changes = {
      {"\n", "; "},      {"\n", ";\n"},   {"\n", "  # c\n"},     {"\n", "\r\n"},         {"\n", "\n\f\n"},
      {":\n", ": "},     {" ", " \\\n"},  {"(", "(  # c\n"},     {"(", "(*a, "},         {")", ",)"},
      {")", ", **k)"},   {")", "\n)"},    {")", " for _ in a)"}, {")", " if a else b)"}, {".", " . "},
      {".", "\\\n."},    {", ", ",\n"},   {"= ", "= b = "},      {"= ", "= not "},       {"= ", "= lambda: "},
      {" = ", ": T = "}, {" = ", " += "}, {"\"", "'"},           {"\"", "f\""}};
  std::string result(text);
  const size_t from = random() % (text.size() + 1);
  if (random() % 2 == 0) {
    const auto& [before, after] = changes[random() % changes.size()];
    const size_t at = text.find(before, from);
    return at == std::string_view::npos ? result : result.replace(at, before.size(), after);
  }
  std::vector<std::string_view> lines = split(text, '\n');
  const auto any_line = [&] { return lines.begin() + static_cast<ptrdiff_t>(random() % lines.size()); };
  const std::string_view copied = *any_line();
  random() % 2 == 0 ? lines.erase(any_line()) : lines.insert(any_line(), copied);
  return join(lines, "\n");
}

}  // namespace
}  // namespace offramp

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t most);

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t most, unsigned seed) {
  std::minstd_rand random(seed);
  if (random() % 2 == 0) return LLVMFuzzerMutate(data, size, most);
  char* text = reinterpret_cast<char*>(data);
  return offramp::laid_out_anew({text, size}, random).copy(text, most);
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace offramp;
  static const std::map<std::string_view, void (*)(const Input&)> targets = {
      {"python", fuzz_project}, {"files", fuzz_project}, {"cluster", fuzz_cluster}, {"packs", fuzz_packs}};
  static const auto target = targets.at(std::getenv("FUZZ_TARGET"));
  static const fs::path home = fs::current_path();
  static const fs::path folder = fs::temp_directory_path() / ("offramp-fuzz-" + std::to_string(getpid()));
  make_folder(folder);
  fs::current_path(folder);
  attempt([&] { target(Input({reinterpret_cast<const char*>(data), size})); });
  fs::current_path(home);
  fs::remove_all(folder);
  return 0;
}
