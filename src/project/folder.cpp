#include "project/folder.h"

#include <algorithm>

#include "util/files.h"
#include "util/text.h"

namespace offramp {
namespace {

namespace fs = std::filesystem;

bool is_bookkeeping(const std::string& name) {
  return is_temporary(name) || one_of(name, {".git", ".hg", ".svn", "__pycache__", ".ipynb_checkpoints", ".mypy_cache",
                                             ".pytest_cache", ".ruff_cache"});
}

bool is_environment(const fs::path& folder) {
  std::error_code unreadable;
  return one_of(folder.filename().string(), {".venv", ".tox", ".nox", "site-packages", "node_modules"}) ||
         fs::exists(folder / "pyvenv.cfg", unreadable) || fs::exists(folder / "conda-meta", unreadable);
}

FolderEntry classify_entry(const fs::directory_entry& entry, const fs::path& root) {
  using Type = FolderEntry::Type;
  const fs::path& path = entry.path();
  std::error_code failure;
  if (entry.is_symlink()) {
    const fs::path target = fs::weakly_canonical(path.parent_path() / fs::read_symlink(path), failure);
    if (!failure && lies_within(target, root)) return {path, Type::Link, target};
  } else if (entry.is_directory()) {
    return {path, is_environment(path) ? Type::Environment : Type::Folder};
  }
  return {path, entry.is_regular_file(failure) ? Type::File : Type::Unusable};
}

}  // namespace

std::vector<FolderEntry> list_folder(const fs::path& folder, const fs::path& root) {
  std::vector<FolderEntry> entries;
  try {
    for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
      if (!is_bookkeeping(entry.path().filename())) entries.push_back(classify_entry(entry, root));
    }
  } catch (const fs::filesystem_error& error) {
    fail_on_file("read", folder, error.code().value());
  }
  std::sort(entries.begin(), entries.end(),
            [](const auto& a, const auto& b) { return a.path.native() < b.path.native(); });
  return entries;
}

bool lies_within(const fs::path& path, const fs::path& folder) {
  return std::mismatch(folder.begin(), folder.end(), path.begin(), path.end()).first == folder.end();
}

}  // namespace offramp
