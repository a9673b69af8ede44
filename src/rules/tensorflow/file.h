// A Python file that uses TensorFlow, as this folder's rules see it. No other file reaches them.
#pragma once

#include "rules/engine/fix.h"

namespace offramp {

class TensorFlowFile {
 public:
  explicit TensorFlowFile(Context& checked) : context(checked), apis_(checked.root().tree().size()) {}

  // The resolved name, with `tensorflow` and its `compat.v1` or `compat.v2` all written "tf", and the support
  // modules "<support>".
  std::string_view api(Node node);
  std::string_view called(Node call) { return call.is(Kind::Call) ? api(callee(call)) : std::string_view(); }
  bool through_compat_v1(Node node);
  // Whether `node` is a call into the adapter or a support module, as an earlier port leaves it.
  bool is_ported(Node node);

  // The rest is for checks only.
  [[nodiscard]] bool uses_sessions() const { return stack == Stack::Graph; }
  // Whether it is ported to TensorFlow 1.15, as opposed to 2.6.5.
  [[nodiscard]] bool on_bridge() const;
  // Whether a single-device script is to be spread over ranks.
  bool to_be_distributed();
  [[nodiscard]] Fix fix(Node at) const { return {context, at, stack}; }
  // How to write a name of the adapter's `npu_init`.
  std::string npu_init(Fix& edits, std::string_view name) const;

  Context& context;
  Stack stack = Stack::Eager;

 private:
  std::string_view usual_name(std::string_view name);

  std::vector<std::optional<std::string_view>> apis_;
};

// As Check and Survey. Checks run only for a port to Ascend.
struct TensorFlowCheck {
  using Run = void (*)(TensorFlowFile&, Node);
  TensorFlowCheck(std::initializer_list<Kind> kinds, Run run);
};
struct TensorFlowSurvey {
  TensorFlowSurvey(std::initializer_list<Kind> kinds, TensorFlowCheck::Run run);
};

// What surveys note about the whole project.
inline constexpr std::string_view kHasStrategy = "tf strategy", kHasHorovod = "tf horovod";

// Whether the file may be an entry script, as far as it shows itself. A question to the project can have a file checked
// twice, so ask this first.
bool may_be_started(Context& context);
// Whether the module, or one of the project's that it imports, runs a model with TensorFlow.
bool module_computes(Context& context, std::string_view leaf);
// Whether `node` is a whole dotted name, and no part of a longer one.
bool ends_name(Node node);
// The row of data/tensorflow/api.tsv for the longest listed start of a "tf." name; otherwise null.
const Row* listed_api(std::string_view name);

// In start_up.cpp. Every entry script gets this, even one that leaves TensorFlow to its modules.
void start_entry_script(TensorFlowFile& file);
// In distribute.cpp: the support function that an entry script calls for `--distributed`, if any.
std::string_view distribution_starter(TensorFlowFile& file);

}  // namespace offramp
