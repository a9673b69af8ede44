#include "rules/distributed/program.h"

#include "rules/engine/exports.h"
#include "util/text.h"

namespace offramp::ddp {

File::File(const ProjectView& project, const std::string& path, std::unique_ptr<const Tree> parsed)
    : owned(std::move(parsed)),
      context(project, path, false, tree, [](std::string_view module, std::string_view name, bool starred) {
        return starred && is_under(module, "torch") ? library_export(module, name) : std::string();
      }) {}

Program::Program(const ProjectView& project, const std::vector<PythonSource>& sources) : project_(project) {
  for (const PythonSource& source : sources) {
    if (!source.notebook) sources_[source.path] = &source;
  }
}

File* Program::file(const std::string& path) {
  const auto source = sources_.find(path);
  if (source == sources_.end()) return nullptr;
  const auto [entry, fresh] = files_.try_emplace(path);
  if (fresh) {
    auto tree = std::make_unique<const Tree>(source->second->read());
    if (!tree->error()) entry->second = std::make_unique<File>(project_, path, std::move(tree));
  }
  return entry->second.get();
}

bool Program::has(const std::string& stem) const {
  const auto inside = sources_.lower_bound(stem + "/");
  return stem.empty() || sources_.contains(stem + ".py") ||
         (inside != sources_.end() && inside->first.starts_with(stem + "/"));
}

std::optional<std::string> Program::locate(std::string_view importer, std::string_view dotted) const {
  std::string_view root = importer;
  if (dotted.starts_with('.')) {
    for (; dotted.starts_with('.'); dotted.remove_prefix(1)) root = folder_of(root);
  } else if (const auto found = project_.modules.root_for(importer, dotted); found && !is_under(dotted, "torch")) {
    root = *found;
  } else if (project_.modules.is_package("") && top_of(dotted) == project_.options.project_name) {
    root = "";
    dotted.remove_prefix(std::min(dotted.size(), top_of(dotted).size() + 1));
  } else {
    return std::nullopt;
  }
  std::string stem = dotted.empty() ? std::string(root) : path_in(root, replace_all(dotted, ".", "/"));
  return has(stem) ? std::optional(stem) : std::nullopt;
}

}  // namespace offramp::ddp
