#include "project/git.h"

#include <format>
#include <map>

#include "util/shell.h"
#include "util/text.h"

namespace offramp {
namespace {

namespace fs = std::filesystem;

// The NUL-separated items that git prints, or nothing if it fails.
std::optional<std::vector<std::string>> ask_git(const fs::path& repository, std::string_view arguments) {
  const auto output = command_output(std::format("git -C {} --no-optional-locks -c core.fsmonitor= {} -z 2>/dev/null",
                                                 shell_quoted(repository.native()), arguments));
  if (!output) return std::nullopt;
  const auto items = split(*output, '\0');
  return std::vector<std::string>(items.begin(), items.end() - 1);
}

std::set<fs::path> restorable_in(const fs::path& repository) {
  const auto tracked = ask_git(repository, "ls-files -v");
  const auto modified = ask_git(repository, "diff --name-only --no-renames");
  if (!tracked || !modified) return {};
  std::set<fs::path> files;
  // Any other tag marks a conflict, or a file whose changes git was told to overlook.
  for (const std::string& entry : *tracked) {
    if (entry.starts_with("H ")) files.insert(repository / entry.substr(2));
  }
  for (const std::string& name : *modified) files.erase(repository / name);
  return files;
}

}  // namespace

std::optional<fs::path> repository_of(fs::path folder) {
  for (std::error_code unreadable; !fs::exists(folder / ".git", unreadable); folder = folder.parent_path()) {
    if (!folder.has_relative_path()) return std::nullopt;
  }
  return folder;
}

std::set<fs::path> tracked_despite_patterns(const fs::path& repository) {
  std::set<fs::path> paths;
  const auto names = ask_git(repository, "ls-files --cached --ignored --exclude-standard");
  for (const std::string& name : names.value_or(std::vector<std::string>())) {
    for (fs::path path = name; !path.empty(); path = path.parent_path()) paths.insert(repository / path);
  }
  return paths;
}

std::vector<fs::path> not_restorable(const std::vector<fs::path>& files) {
  std::map<fs::path, std::set<fs::path>> restorable;
  std::vector<fs::path> lost;
  for (const fs::path& file : files) {
    const auto repository = repository_of(file.parent_path());
    if (repository && !restorable.contains(*repository)) restorable[*repository] = restorable_in(*repository);
    if (!repository || !restorable[*repository].contains(file)) lost.push_back(file);
  }
  return lost;
}

}  // namespace offramp
