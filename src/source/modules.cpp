#include "source/modules.h"

#include "source/names.h"

namespace offramp {
namespace {

std::string_view base_of(std::string_view path) { return path.substr(path.rfind('/') + 1); }

std::string_view without_extension(std::string_view path) {
  return path.ends_with(".py") ? path.substr(0, path.size() - 3) : path;
}

}  // namespace

std::string_view folder_of(std::string_view path) {
  const size_t slash = path.rfind('/');
  return path.substr(0, slash == std::string_view::npos ? 0 : slash);
}

std::string path_in(std::string_view folder, std::string_view name) {
  return std::string(folder).append(folder.empty() ? "" : "/").append(name);
}

std::string_view module_leaf(std::string_view path) {
  return base_of(base_of(path) == "__init__.py" ? folder_of(path) : without_extension(path));
}

Modules::Modules(const std::vector<std::string>& paths, std::string project_name)
    : project_name_(std::move(project_name)) {
  for (const std::string& path : paths) {
    if (!path.ends_with(".py")) continue;
    if (base_of(path) == "__init__.py") {
      packages_.emplace(folder_of(path));
      package_leaves_.emplace(module_leaf(path));
    } else {
      files_.emplace(without_extension(path));
      leaves_.emplace(module_leaf(path));
    }
    for (auto folder = folder_of(path); !folder.empty(); folder = folder_of(folder)) folders_.emplace(folder);
  }
  for (const auto* names : {&folders_, &files_}) {
    for (const std::string& name : *names) {
      base_names_.emplace(base_of(name));
      if (!is_package(folder_of(name))) roots_.emplace(base_of(name), folder_of(name));
    }
  }
}

bool Modules::provides(std::string_view root, std::string_view dotted) const {
  const std::string top = path_in(root, top_of(dotted));
  if (files_.contains(top) || packages_.contains(top)) return true;
  // A folder without __init__.py loses to an installed package of its name, so it must hold what is asked for.
  const std::string_view rest = dotted.substr(std::min(dotted.size(), top_of(dotted).size() + 1));
  if (rest.empty() || !folders_.contains(top)) return false;
  const std::string inner = path_in(top, top_of(rest));
  return files_.contains(inner) || folders_.contains(inner);
}

std::optional<std::string_view> Modules::root_for(std::string_view importer, std::string_view dotted) const {
  if (!base_names_.contains(top_of(dotted))) return {};
  std::string_view folder = importer;
  do {
    folder = folder_of(folder);
    const bool itself = path_in(folder, top_of(dotted)) == without_extension(importer);
    if (!itself && provides(folder, dotted)) return folder;
  } while (!folder.empty());
  const auto root = roots_.find(top_of(dotted));
  if (root == roots_.end() || root->second == folder_of(importer) || !provides(root->second, dotted)) return {};
  return root->second;
}

bool Modules::owns(std::string_view importer, std::string_view dotted) const {
  if (dotted.starts_with('.') || (is_package("") && top_of(dotted) == project_name_)) return true;
  return root_for(importer, dotted).has_value();
}

std::string_view Modules::package_name(std::string_view folder) const {
  return folder.empty() ? project_name_ : base_of(folder);
}

}  // namespace offramp
