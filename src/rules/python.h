// Runs every Python rule over a project.
#pragma once

#include <array>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "rules/recorder.h"

namespace offramp {

struct PythonSource {
  std::string path;  // relative to the project, with forward slashes
  // The Python text. For a notebook: its code cells joined, with magics blanked. May be called more than once,
  // from any thread.
  std::function<std::string()> read;
  bool notebook = false;
};

struct PythonOutcome {
  // One per source, in order. Edits are settled, and the edited text is known to parse.
  std::vector<Outcome> files;
  // Support modules to write, by path. A path that exists already gets its whole new text.
  std::map<std::string, std::string> added;
  // Counts for the report's summary.
  std::map<std::string, int64_t> counts;
  ApiUses apis;
};

// What ported code runs on: PyTorch, TensorFlow 2 with npu_device, or TensorFlow's sessions with npu_bridge. Each has
// a support module of its own, so that none imports another's framework.
enum class Stack : uint8_t { Torch, Eager, Graph };
inline constexpr std::array kStacks = {Stack::Torch, Stack::Eager, Stack::Graph};

// The name that a support module takes if its first `attempt - 1` choices are the user's.
std::string support_module_name(Stack stack, int attempt);

PythonOutcome check_python(const std::vector<PythonSource>& sources, const CheckOptions& options);

}  // namespace offramp
