// The small module that a port adds to the user's tree, cut from src/rules/support/ to what is used.
#pragma once

#include <filesystem>
#include <map>
#include <set>

#include "rules/python.h"

namespace offramp {

// Whether `path` has a name that a port gives to a support module.
bool is_support_module(const std::filesystem::path& path);

class SupportModule {
 public:
  // Takes the first name under which the project has nothing but copies from an earlier port to this target.
  SupportModule(const std::vector<PythonSource>& sources, const CheckOptions& options, Stack stack);

  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] bool is_copy(const std::string& path) const { return earlier_.contains(path); }

  // `names` is Needs::support.
  void add(const std::string& folder, const std::map<std::string, std::string>& names);
  // The copies to write. An earlier one keeps all its text, and gains what it lacks.
  [[nodiscard]] std::map<std::string, std::string> files() const;

  // Every definition, for a running process. The target is of one vendor.
  static std::string whole(const CheckOptions& options);

 private:
  [[nodiscard]] std::string heading() const;
  [[nodiscard]] std::string source_text() const;
  [[nodiscard]] std::string render(std::string text) const;

  const Target& target_;
  Stack stack_;
  bool compat_;
  std::string name_;
  std::map<std::string, std::string> earlier_;
  std::set<std::string> folders_;
  std::map<std::string, std::string> names_;
};

}  // namespace offramp
