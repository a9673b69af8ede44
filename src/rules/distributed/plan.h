// The conversion of one PyTorch script to several devices. It is settled for the whole project before any file is
// edited, so that it happens whole or not at all.
#pragma once

#include "rules/engine/context.h"
#include "rules/python.h"

namespace offramp {

struct Conversion {
  // `function(node)`, with the text of any further arguments.
  struct Wrap {
    uint32_t node;
    std::string function;
    std::string message;
    std::string more;
    std::string inner;  // a built-in that is applied first
    bool replaces = false;
  };
  struct Remark {
    uint32_t node;
    const Rule* rule;
    Level level;
    std::string message;
    std::string remedy;
  };
  struct Part {
    bool converted = false;  // the script runs this file
    bool is_script = false;
    std::vector<Wrap> wraps;
    std::vector<Remark> remarks;
  };

  std::map<std::string, Part> files;
};

// Throws Error if --model names nothing.
Conversion plan_conversion(const ProjectView& project, const std::vector<PythonSource>& sources);

// Whether this file is part of a script that the port converts.
bool is_converted(const Context& context);

}  // namespace offramp
