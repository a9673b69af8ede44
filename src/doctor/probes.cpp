#include "doctor/probes.h"

#include <format>
#include <iterator>
#include <sstream>

#include "util/embedded.h"
#include "util/error.h"
#include "util/shell.h"
#include "util/text.h"

namespace offramp {
namespace {

// The words of each cell in a row such as `| 0  910B3 | OK |`.
std::vector<std::vector<std::string>> table_cells(std::string_view line) {
  std::vector<std::vector<std::string>> cells;
  if (!trim(line).starts_with('|')) return cells;
  for (const std::string_view cell : split(trim(line).substr(1), '|')) {
    std::istringstream words{std::string(cell)};
    cells.emplace_back(std::istream_iterator<std::string>(words), std::istream_iterator<std::string>());
  }
  return cells;
}

std::string word_after(const std::string& text, std::string_view label) {
  std::string word;
  if (const size_t at = text.find(label); at != std::string::npos)
    std::istringstream(text.substr(at + label.size())) >> word;
  return word;
}

}  // namespace

ToolOutput run_tool(const std::vector<std::string>& command, int seconds) {
  constexpr int kTimedOut = 124;
  const std::string output =
      command_output(std::format("{{ timeout --foreground -k 1 {} {}; }} 2>&1 </dev/null; printf '\\n%s' $?", seconds,
                                 shell_line(command)))
          .value_or("\n1");
  const size_t end = output.rfind('\n');
  ToolOutput result = {.text = output.substr(0, end)};
  const int status = whole_number(output.substr(end + 1)).value_or(1);
  if (status == kTimedOut) {
    result.fault = std::format("no answer in {} s", seconds);
  } else if (status != 0) {
    const std::string_view last = trim(split(trim(result.text), '\n').back());
    result.fault = std::format("status {}{}{:.300}", status, last.empty() ? "" : ": ", last);
  }
  return result;
}

std::string python_or_default(const std::string& given) {
  if (given.empty()) return find_program("python").empty() ? "python3" : "python";
  if (find_program(given).empty()) throw Error(std::format("--python {} is not a program", given));
  return given;
}

PythonFacts probe_python(const std::string& python, const std::vector<std::string>& arguments, std::string_view script,
                         int seconds) {
  constexpr std::string_view kMark = "offramp-probe ";
  std::vector<std::string> command = {python, "-B", "-c",
                                      std::string(embedded(std::format("src/doctor/{}.py", script)))};
  command.insert(command.end(), arguments.begin(), arguments.end());
  const ToolOutput output = run_tool(command, seconds);
  PythonFacts facts;
  for (std::string_view line : split(output.text, '\n')) {
    if (!line.starts_with(kMark)) continue;
    line.remove_prefix(kMark.size());
    const std::string_view key = split(line, ' ').front();
    facts[std::string(key)] = trim(line.substr(key.size())).substr(0, 400);
  }
  if (!output.fault.empty()) facts.try_emplace("error", "Python ended with " + output.fault);
  return facts;
}

// A device's first row has its id and name, then its health. Its second row and a process's have digits there.
DriverReport parse_npu_smi(const std::string& text) {
  DriverReport report = {.version = word_after(text, "Version:")};
  for (const std::string_view line : split(text, '\n')) {
    const auto cells = table_cells(line);
    if (cells.size() < 2 || cells[0].size() != 2 || cells[1].size() != 1 || !is_digits(cells[0][0])) continue;
    if (cells[1][0].find_first_of("0123456789") == std::string::npos && cells[1][0] != "NA") {
      report.cards.push_back({cells[0][0], cells[0][1], cells[1][0]});
    }
  }
  return report;
}

DriverReport parse_hl_smi(const std::string& text) {
  DriverReport report = {.version = word_after(text, "Driver Version:")};
  for (const std::string_view line : split(text, '\n')) {
    const auto cells = table_cells(line);
    if (!cells.empty() && cells[0].size() >= 2 && is_digits(cells[0][0]) && cells[0][1].starts_with("HL-")) {
      report.cards.push_back({cells[0][0], cells[0][1]});
    }
  }
  return report;
}

}  // namespace offramp
