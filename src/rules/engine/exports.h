// Library names that the project's modules pass on, as with `from common import torch` or a star import.
#pragma once

#include <map>
#include <string>

#include "rules/engine/context.h"

namespace offramp {

class ProjectExports {
 public:
  // Takes note of what one file's module level imports.
  void add(Context& context);
  // Names::Exports for the whole project; empty where two modules of one name disagree.
  [[nodiscard]] std::string find(std::string_view module, std::string_view name, int depth = 0) const;

 private:
  struct Module {
    std::map<std::string, std::string, std::less<>> names;
    std::set<std::string> stars;
  };
  std::map<std::string, Module, std::less<>> modules_;  // by the last part of their name
};

// Names::Exports for a star import from torch or TensorFlow.
std::string library_export(std::string_view module, std::string_view name);

}  // namespace offramp
