// Asks the machine's own tools and its Python. None of them may hang the doctor.
#pragma once

#include <map>
#include <string>
#include <vector>

namespace offramp {

struct ToolOutput {
  std::string text;   // stdout and stderr
  std::string fault;  // in one line; empty if it ended with status 0
};

ToolOutput run_tool(const std::vector<std::string>& command, int seconds);

// `given`, or else the Python on PATH. Throws Error if `given` is no program.
std::string python_or_default(const std::string& given);

// What src/doctor/<script>.py tells for these arguments. A failure is under "error".
using PythonFacts = std::map<std::string, std::string>;
PythonFacts probe_python(const std::string& python, const std::vector<std::string>& arguments,
                         std::string_view script = "probe", int seconds = 120);

struct Card {
  std::string id;
  std::string name;
  std::string health;  // empty if the tool does not say
};

struct DriverReport {
  std::string version;
  std::vector<Card> cards;
};

// The tables that `npu-smi info` and `hl-smi` print.
DriverReport parse_npu_smi(const std::string& text);
DriverReport parse_hl_smi(const std::string& text);

}  // namespace offramp
