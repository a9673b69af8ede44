#include "project/writer.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <format>
#include <fstream>
#include <map>
#include <set>
#include <tuple>

#include "project/folder.h"
#include "project/git.h"
#include "project/staging.h"
#include "util/error.h"
#include "util/files.h"
#include "util/text.h"

namespace offramp {
namespace {

namespace fs = std::filesystem;
using EntryType = FolderEntry::Type;

constexpr uintmax_t kLargestCopiedFile = 100 * kMebibyte;
constexpr uintmax_t kLargestDataFolder = 1024 * kMebibyte;
constexpr size_t kMostDataFiles = 10000;

bool is_present(const fs::path& path) {
  std::error_code missing;
  return fs::exists(fs::symlink_status(path, missing));
}

// Writes `text` to a new file with the mode of `model`, if that exists. Errors name `shown`, where it will end up.
void write_like(const fs::path& path, std::string_view text, const fs::path& model, const fs::path& shown) {
  std::ofstream file(path, std::ios::binary);
  file << text;
  file.close();
  if (!file) fail_on_file("write", shown, errno);
  if (fs::exists(model)) fs::permissions(path, fs::status(model).permissions());
}

class TreeCopier {
 public:
  TreeCopier(const ProjectSurvey& survey, fs::path destination)
      : survey_(survey), root_(survey.tree.root), destination_(std::move(destination)) {
    for (const TreeFile& file : survey.tree.files) {
      if (!is_config(file.kind)) mark_as_code(file.path);
    }
    for (const FileChange& change : survey.changes) {
      changes_[root_ / change.path] = &change;
      mark_as_code(change.path);
    }
  }

  std::vector<std::string> copy() {
    // An empty folder that exists may be a mount point or someone's working directory, so it is filled, not replaced.
    copy_folder(root_, fs::is_directory(destination_) ? fs::path() : staging_.stage(destination_));
    staging_.commit();
    return std::move(left_out_);
  }

 private:
  void mark_as_code(const fs::path& file) {
    for (fs::path folder = file.parent_path(); !folder.empty(); folder = folder.parent_path()) {
      code_folders_.insert(root_ / folder);
    }
  }

  [[nodiscard]] fs::path final_path(const fs::path& source) const {
    return destination_ / source.lexically_relative(root_);
  }

  void leave_out(const fs::path& source, std::string_view reason) {
    left_out_.push_back(std::format("{} ({})", source.lexically_relative(root_).string(), reason));
  }

  // Stops counting at the limit, so a large data set costs no more than a small one.
  bool fits(const fs::path& folder, uintmax_t& bytes, size_t& files) const {
    for (const FolderEntry& entry : list_folder(folder, root_)) {
      if (entry.type == EntryType::Folder && !fits(entry.path, bytes, files)) return false;
      const uintmax_t size = entry.type == EntryType::File ? fs::file_size(entry.path) : 0;
      bytes += size > kLargestCopiedFile ? 0 : size;
      if (bytes > kLargestDataFolder || ++files > kMostDataFiles) return false;
    }
    return true;
  }

  [[nodiscard]] bool is_large_data(const fs::path& folder) const {
    const bool topmost = folder.parent_path() == root_ || code_folders_.contains(folder.parent_path());
    uintmax_t bytes = 0;
    size_t files = 0;
    return topmost && !code_folders_.contains(folder) && !fits(folder, bytes, files);
  }

  // With an empty `copy`, each entry is staged by itself.
  void copy_folder(const fs::path& folder, const fs::path& copy) {
    std::error_code failure;
    if (!copy.empty()) fs::create_directory(copy, failure);
    if (failure) fail_on_file("create", final_path(folder), failure.value());
    const auto place = [&](const fs::path& source) {
      Staging::check();
      return copy.empty() ? staging_.stage(final_path(source)) : copy / source.filename();
    };
    for (const auto& [source, type, target] : list_folder(folder, root_)) {
      if (type == EntryType::Environment) {
        leave_out(source, "virtual environment");
      } else if (type == EntryType::Unusable) {
        leave_out(source, fs::is_symlink(source) ? "link that leads outside" : "special file");
      } else if (type == EntryType::Link) {
        fs::create_symlink(target.lexically_relative(folder), place(source), failure);
      } else if (type == EntryType::Folder && is_large_data(source)) {
        leave_out(source, "data over 1 GiB or 10,000 files");
      } else if (type == EntryType::Folder) {
        copy_folder(source, place(source));
      } else if (const auto change = changes_.find(source); change != changes_.end()) {
        write_like(place(source), survey_.ported_text(*change->second), source, final_path(source));
      } else if (fs::file_size(source) > kLargestCopiedFile) {
        leave_out(source, "over 100 MiB");
      } else {
        if (access(source.c_str(), R_OK) != 0) fail_on_file("read", source, errno);
        fs::copy_file(source, place(source), failure);
      }
      if (failure) fail_on_file("write", final_path(source), failure.value());
    }
    for (const FileChange& change : survey_.changes) {
      if (!change.is_new || (root_ / change.path).parent_path() != folder) continue;
      const fs::path source = root_ / change.path;
      write_like(place(source), survey_.ported_text(change), source, final_path(source));
    }
    // The owner keeps the right to write, without which a failed copy could not be removed.
    if (!copy.empty()) fs::permissions(copy, fs::status(folder).permissions() | fs::perms::owner_all);
  }

  const ProjectSurvey& survey_;
  const fs::path& root_;
  fs::path destination_;
  std::map<fs::path, const FileChange*> changes_;
  std::set<fs::path> code_folders_;
  std::vector<std::string> left_out_;
  Staging staging_;
};

void copy_one_file(const ProjectSurvey& survey, const fs::path& destination) {
  const std::string& name = survey.tree.files.front().path;
  std::map<std::string, FileChange> files = {{name, {name}}};
  for (const FileChange& change : survey.changes) files[change.path] = change;
  for (const std::string& neighbour : survey.neighbours) {
    if (survey.ported_text(files[name]).contains(fs::path(neighbour).stem().string()))
      files.insert({neighbour, {neighbour}});
  }
  Staging staging;
  for (const auto& [path, change] : files) {
    const fs::path copy = path == name ? destination : destination.parent_path() / path;
    const std::string text = survey.ported_text(change);
    if (!is_present(copy)) {
      write_like(staging.stage(copy), text, survey.tree.root / path, copy);
    } else if (read_file(copy) != text) {
      throw Error(std::format("{} exists and differs; port the whole folder, or choose another place", copy.string()));
    }
  }
  staging.commit();
}

fs::path resolved(const fs::path& path) {
  std::error_code failure;
  const fs::path whole = fs::weakly_canonical(fs::absolute(path), failure);
  if (failure) fail_on_file("write", path, failure.value());
  return whole.has_filename() ? whole : whole.parent_path();
}

void require_empty(const fs::path& folder, const fs::path& shown) {
  if (!is_present(folder)) return;
  if (!fs::is_directory(folder)) throw Error(std::format("{} already exists", shown.string()));
  for (const fs::path& entry : fs::directory_iterator(folder)) {
    if (!is_temporary(entry)) throw Error(std::format("the output folder {} is not empty", shown.string()));
  }
}

}  // namespace

fs::path choose_destination(const ProjectTree& tree, const fs::path& output, bool is_parent) {
  if (!tree.one_file) {
    const fs::path shown = is_parent ? output / tree.root.filename() : output;
    fs::path folder = resolved(shown);
    if (lies_within(folder, tree.root)) {
      throw Error(std::format("the output folder {} lies inside the input", shown.string()));
    }
    require_empty(folder, shown);
    return folder;
  }
  const fs::path name = tree.files.front().path;
  const bool names_a_file =
      !is_parent && output.has_extension() && output.extension() == name.extension() && !fs::is_directory(output);
  if (!names_a_file && !is_parent) require_empty(resolved(output), output);
  const fs::path file = names_a_file ? output : output / name;
  if (is_present(file)) throw Error(std::format("{} already exists", file.string()));
  return resolved(file);
}

std::vector<std::string> write_copy(const ProjectSurvey& survey, const fs::path& destination) {
  if (!survey.tree.one_file) return TreeCopier(survey, destination).copy();
  copy_one_file(survey, destination);
  return {};
}

void write_in_place(const ProjectSurvey& survey, bool force) {
  const ProjectTree& tree = survey.tree;
  const auto real_path = [&](const FileChange& change) { return fs::weakly_canonical(tree.root / change.path); };
  std::vector<fs::path> overwritten;
  for (const FileChange& change : survey.changes) {
    if (change.is_new) continue;
    overwritten.push_back(real_path(change));
    if (!tree.one_file && !lies_within(overwritten.back(), tree.root)) {
      throw Error(std::format("{} links to a file outside the project; exclude it, or port with -o", change.path));
    }
  }
  if (const auto lost = force ? std::vector<fs::path>() : not_restorable(overwritten); !lost.empty()) {
    throw Error(std::format("git could not restore {}{}; commit first, or pass --force",
                            lost.front().lexically_relative(tree.root).string(),
                            lost.size() > 1 ? " and " + counted(std::ssize(lost) - 1, "other file") : ""));
  }
  // New modules land first, so that no file ever imports one that is missing.
  Staging staging;
  for (const bool is_new : {true, false}) {
    for (const FileChange& change : survey.changes) {
      if (change.is_new != is_new) continue;
      const fs::path file = real_path(change);
      const fs::path staged = staging.stage(file);
      write_like(staged, survey.ported_text(change), file, file);
      // The file keeps its owner and group where that is permitted, as it is for root in a container.
      struct stat old{};
      if (stat(file.c_str(), &old) == 0) std::ignore = chown(staged.c_str(), old.st_uid, old.st_gid);
    }
  }
  staging.commit();
}

}  // namespace offramp
