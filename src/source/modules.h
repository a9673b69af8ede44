// Which modules and packages a project has, from its paths alone.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace offramp {

// Paths are relative to the project, whose own folder is "".
std::string_view folder_of(std::string_view path);
std::string path_in(std::string_view folder, std::string_view name);
// The last part of a file's module name: "b" for a/b.py, and "a" for a/__init__.py.
std::string_view module_leaf(std::string_view path);

class Modules {
 public:
  // `project_name` is the name of the project's folder, which matters if that is a package.
  Modules(const std::vector<std::string>& paths, std::string project_name);

  [[nodiscard]] bool is_package(std::string_view folder) const { return packages_.contains(folder); }
  // Whether a file of this name, other than an __init__.py, exists anywhere.
  [[nodiscard]] bool has_plain_module(std::string_view leaf) const { return leaves_.contains(leaf); }
  [[nodiscard]] bool has_module(std::string_view leaf) const {
    return has_plain_module(leaf) || package_leaves_.contains(leaf);
  }
  // The folder that must be on sys.path for `importer` to find `dotted` in the project, if it can be found there.
  [[nodiscard]] std::optional<std::string_view> root_for(std::string_view importer, std::string_view dotted) const;
  // Whether `dotted`, as used in `importer`, is the project's own.
  [[nodiscard]] bool owns(std::string_view importer, std::string_view dotted) const;
  // The name under which the package in `folder` is imported, if it is a top-level one.
  [[nodiscard]] std::string_view package_name(std::string_view folder) const;

 private:
  [[nodiscard]] bool provides(std::string_view root, std::string_view dotted) const;

  std::string project_name_;
  std::set<std::string, std::less<>> base_names_, files_;  // without their extension
  std::set<std::string, std::less<>> folders_, packages_, leaves_, package_leaves_;
  std::map<std::string, std::string, std::less<>> roots_;  // a top-level name, to the first folder that has it
};

}  // namespace offramp
