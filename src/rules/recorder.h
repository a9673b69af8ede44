// Collects one file's findings and edits, and honours `# offramp: ignore[rule]`.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "report/finding.h"
#include "report/rule.h"
#include "source/edits.h"
#include "source/lines.h"
#include "targets/target.h"

namespace offramp {

struct BeyondPython;

// What TensorFlow code is ported to: 1.15, 2.6.5, or for code with sessions the `compat.v1` of 2.6.5.
enum class TensorFlowChoice : uint8_t { Detect, One, Two, Compat };

// Where edited Python goes. Text for a running process keeps every line where it was, and gains no import.
enum class Destination : uint8_t {
  File,
  Process,      // devices are translated as they are used, since a file is seen without its project
  TorchScript,  // only edits that call nothing
};

struct CheckOptions {
  Target target;
  std::vector<std::string> ignored_rules;
  std::string project_name;         // of the project's folder, which matters if that is a package
  bool verify_edits = true;         // parse the edited text again; only edits that are never applied can do without
  unsigned threads = 0;             // 0: one per core
  std::function<void()> file_done;  // for a progress bar; called from any thread
  bool distributed = false;         // also convert to several devices
  std::string main_script;          // the entry script, relative to the project; empty to find it
  std::string model;                // the models' variables, separated by commas; empty to find them
  bool list_unknown_apis = false;
  Destination destination = Destination::File;
  bool count_redirects = false;  // in a process, rewritten places report when they run, as the other findings do
  const BeyondPython* beyond = nullptr;  // rules/scan/beyond_python.h
  TensorFlowChoice tensorflow = TensorFlowChoice::Detect;
};

struct Outcome {
  std::vector<Finding> findings;
  std::vector<Edit> edits;
};

class Recorder {
 public:
  // `text` and `options` must outlive this object.
  Recorder(std::string path, std::string_view text, const CheckOptions& options);

  // An `auto` finding with the edits that settle it. An ignored finding makes no edit.
  void rewrite(const Rule& rule, uint32_t offset, std::string message, std::string remedy, std::vector<Edit> edits);
  void report(const Rule& rule, Level level, uint32_t offset, std::string message, std::string remedy,
              std::string cause = {});

  [[nodiscard]] bool ignores(const Rule& rule, uint32_t offset) const;
  [[nodiscard]] const CheckOptions& options() const { return options_; }
  [[nodiscard]] const Lines& lines() const { return lines_; }
  [[nodiscard]] const Outcome& outcome() const { return outcome_; }
  Outcome take() { return std::move(outcome_); }

 private:
  std::string path_;
  Lines lines_;
  const CheckOptions& options_;
  bool has_ignore_comments_;
  Outcome outcome_;
};

}  // namespace offramp
