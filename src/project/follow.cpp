#include "project/follow.h"

#include <algorithm>
#include <format>

#include "project/outline.h"
#include "project/tree.h"
#include "rules/scan/package_graph.h"
#include "util/error.h"
#include "util/files.h"
#include "util/shell.h"
#include "util/text.h"

namespace offramp {
namespace {

namespace fs = std::filesystem;

fs::path locate_package(const std::string& package) {
  if (package.contains("/")) return package;
  const std::string name = replace_all(package, "-", "_");
  if (!is_variable_name(upper(name)))
    throw Error(std::format("--follow {} is neither a top-level package nor a path", package));
  // The working directory joins the path last, so that no file there can stand in for importlib.
  constexpr std::string_view kLookUp =
      "import sys; sys.path = [p for p in sys.path if p]; import importlib.util as u; sys.path.append(\"\");"
      "s = u.find_spec(sys.argv[1]); print(*list(s.submodule_search_locations or [s.origin])[:1], end=\"\")";
  for (const fs::path& python : {fs::path("python3"), fs::read_symlink("/proc/self/exe").replace_filename("python3")}) {
    const auto found = command_output(
        std::format("{} -c {} {} 2>/dev/null", shell_quoted(python.native()), shell_quoted(kLookUp), name));
    if (found && fs::exists(*found)) return *found;
  }
  throw Error(
      std::format("--follow {}: python3 finds no such package; activate its environment or give its path", package));
}

}  // namespace

std::shared_ptr<const PackageGraph> follow_packages(const std::vector<std::string>& packages, CheckOptions options) {
  std::vector<PythonSource> sources;
  BeyondPython beyond;
  for (const std::string& package : packages) {
    const ProjectTree tree = walk_project(locate_package(package), {});
    for (const TreeFile& file : tree.files) {
      if (file.size > size_limit(file.kind)) continue;
      const std::string path = tree.one_file ? file.path : (tree.root.filename() / file.path).string();
      const auto read = [whole = tree.root / file.path] { return read_file(whole); };
      if (file.kind == FileKind::Python) sources.push_back({path, read});
      if (file.kind != FileKind::Native) continue;
      const std::string text = read();
      Recorder unused(path, text, options);
      beyond.add(read_native_file(path, text, unused));
    }
  }
  options.beyond = &beyond;
  options.verify_edits = false;
  options.project_name.clear();
  return std::make_shared<PackageGraph>(sources, check_python(sources, options).files, options.threads);
}

}  // namespace offramp
