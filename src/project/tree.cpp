#include "project/tree.h"

#include <algorithm>
#include <format>

#include "project/folder.h"
#include "project/git.h"
#include "project/ignore.h"
#include "util/error.h"
#include "util/files.h"
#include "util/text.h"

namespace offramp {
namespace {

namespace fs = std::filesystem;

std::string with_slash(const fs::path& folder) { return (folder / "").string(); }

TreeFile describe_file(const fs::path& path, const fs::path& root, FileKind kind) {
  std::error_code failure;
  const uintmax_t size = fs::file_size(path, failure);
  if (failure) fail_on_file("read", path, failure.value());
  return {path.lexically_relative(root), kind, size};
}

class TreeWalker {
 public:
  TreeWalker(ProjectTree& tree, const std::vector<Exclusion>& exclusions)
      : tree_(tree), repository_(repository_of(tree.root)) {
    for (const auto& [pattern, folder] : exclusions) {
      excluded_.add(pattern.starts_with("./") ? pattern.substr(1) : pattern,
                    with_slash(folder.empty() ? tree.root : folder));
      // A shell completes paths from the working directory, so a flag may name one of those too.
      std::error_code missing;
      const fs::path named = folder.empty() ? fs::canonical(pattern, missing) : fs::path();
      excluded_.add(named.native(), "/");
    }
    if (repository_) inherit_patterns(*repository_);
  }

  void visit(const fs::path& folder, bool inside_ignored) {
    using Type = FolderEntry::Type;
    const size_t outer_patterns = ignored_.size();
    read_patterns(folder / ".gitignore", folder);
    for (const auto& [path, type, target] : list_folder(folder, tree_.root)) {
      if (type == Type::Link) continue;
      const bool is_folder = type == Type::Folder;
      if (type == Type::File && path.has_extension() && kind_by_name(path) == FileKind::Other) continue;
      const bool ignored = inside_ignored || ignored_.ignores(path.native(), is_folder);
      if (type == Type::Environment) {
        skip(path, "virtual environment");
      } else if (type == Type::Unusable) {
        skip(path, fs::is_symlink(path) ? "link" : "special file");
      } else if (excluded_.ignores(path.native(), is_folder)) {
        skip(path, "excluded");
      } else if (ignored && !is_tracked(path)) {
        skip(path, ".gitignore");
      } else if (is_folder) {
        visit(path, ignored);
      } else if (const FileKind kind = kind_of_file(path); kind != FileKind::Other) {
        tree_.files.push_back(describe_file(path, tree_.root, kind));
      }
    }
    ignored_.truncate(outer_patterns);
  }

 private:
  // Patterns from above the root hold, unless they leave out the root itself: the user asked for it by name.
  void inherit_patterns(const fs::path& repository) {
    read_patterns(repository / ".git/info/exclude", repository);
    fs::path folder = repository;
    for (const fs::path& name : tree_.root.lexically_relative(repository)) {
      if (name == ".") return;
      read_patterns(folder / ".gitignore", folder);
      folder /= name;
      if (ignored_.ignores(folder.native(), true)) return ignored_.truncate(0);
    }
  }

  void read_patterns(const fs::path& file, const fs::path& folder) {
    std::error_code missing;
    if (!fs::is_regular_file(file, missing)) return;
    if (is_utf16(read_file(file, 4))) return skip(file, "in UTF-16, which git does not read either");
    ignored_.add(read_text_file(file, kMebibyte), with_slash(folder));
  }

  bool is_tracked(const fs::path& path) {
    if (repository_ && !tracked_) tracked_ = tracked_despite_patterns(*repository_);
    return tracked_ && tracked_->contains(path);
  }

  void skip(const fs::path& path, std::string_view reason) {
    tree_.skipped.push_back(std::format("{} ({})", path.lexically_relative(tree_.root).string(), reason));
  }

  ProjectTree& tree_;
  std::optional<fs::path> repository_;
  std::optional<std::set<fs::path>> tracked_;
  IgnoreList ignored_;
  IgnoreList excluded_;
};

}  // namespace

ProjectTree walk_project(const fs::path& input, const std::vector<Exclusion>& exclusions) {
  std::error_code failure;
  const fs::file_status status = fs::status(input, failure);
  if (failure) fail_on_file("read", input, failure.value());
  ProjectTree tree{.one_file = fs::is_regular_file(status)};
  if (tree.one_file) {
    tree.root = fs::canonical(fs::absolute(input).parent_path());
    const fs::path file = tree.root / input.filename();
    if (const FileKind kind = kind_of_file(file); kind != FileKind::Other) {
      tree.files.push_back(describe_file(file, tree.root, kind));
    }
  } else if (fs::is_directory(status)) {
    tree.root = fs::canonical(input);
    TreeWalker(tree, exclusions).visit(tree.root, false);
  } else {
    throw Error(std::format("{} is neither a file nor a folder", input.string()));
  }
  // A config past its limit is data, such as a data set's annotations.
  std::erase_if(tree.files, [&](const TreeFile& file) {
    const bool is_data = is_config(file.kind) && file.size > size_limit(file.kind);
    if (is_data) tree.skipped.push_back(file.path + " (data)");
    return is_data;
  });
  const auto is_plain_cpp = [](const TreeFile& file) {
    return file.kind == FileKind::Native && !lower(fs::path(file.path).extension().native()).starts_with(".cu");
  };
  if (std::ranges::all_of(tree.files, is_plain_cpp)) {
    throw Error(std::format("nothing to check in {}: no Python, notebook, script or config{}", input.string(),
                            tree.skipped.empty() ? "" : "; skipped " + tree.skipped.front()));
  }
  return tree;
}

}  // namespace offramp
