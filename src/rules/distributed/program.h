// The project's Python files, parsed on demand and kept, so that a script can be followed across them.
#pragma once

#include <memory>

#include "rules/engine/context.h"
#include "rules/python.h"

namespace offramp::ddp {

struct File {
  File(const ProjectView& project, const std::string& path, std::unique_ptr<const Tree> parsed);

  std::unique_ptr<const Tree> owned;
  const Tree& tree = *owned;
  Context context;  // for names and `ignore` comments; it has no flow
};

// A node of some file.
struct Site {
  File* file = nullptr;
  uint32_t index = 0;

  [[nodiscard]] Node node() const { return {file->tree, index}; }
  explicit operator bool() const { return file != nullptr; }
  auto operator<=>(const Site&) const = default;
};

class Program {
 public:
  Program(const ProjectView& project, const std::vector<PythonSource>& sources);

  // Null if there is no such file.
  File* file(const std::string& path);
  // The path of a module or package of the project, without an extension; nothing for a library.
  [[nodiscard]] std::optional<std::string> locate(std::string_view importer, std::string_view dotted) const;

 private:
  [[nodiscard]] bool has(const std::string& stem) const;

  const ProjectView& project_;
  std::map<std::string, const PythonSource*> sources_;
  std::map<std::string, std::unique_ptr<File>> files_;
};

}  // namespace offramp::ddp
