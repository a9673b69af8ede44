#include <algorithm>

#include "project/outline.h"
#include "util/text.h"

namespace offramp {
namespace {

// `NAME = value` with any of make's operators, after any `export` or `target:`.
void outline_make_variable(std::string_view line, Outline& outline) {
  const size_t sign = line.find('=');
  const std::vector<std::string_view> before = words_in(line.substr(0, sign));
  if (sign == std::string_view::npos || before.empty()) return;
  const bool operator_apart = before.size() > 1 && before.back().find_first_not_of(":?+!") == std::string_view::npos;
  const std::string_view written = before[before.size() - (operator_apart ? 2 : 1)];
  const std::string_view name = written.substr(0, written.find_first_of(":?+!"));
  const std::string_view value = trim(split(line.substr(sign + 1), '#').front());
  if (is_variable_name(name)) {
    outline.variables.push_back(assigned_variable(name, value));
    outline.variables.back().proven = std::ranges::contains(before, "export");
  }
  if (constexpr std::string_view kRun = "$(shell "; value.starts_with(kRun) && value.ends_with(')')) {
    outline_shell(value.substr(kRun.size(), value.size() - kRun.size() - 1), outline);
  } else if (value.contains(" ") || value.ends_with("nvcc")) {
    outline_command({words_in(value)}, outline);
  } else {
    outline.settings.push_back({setting_key(name), unquoted(value), Outline::Setting::Origin::Variable, false});
  }
}

}  // namespace

void outline_makefile(std::string_view text, Outline& outline) {
  outline.editable = false;
  for (const std::string_view line : continued_lines(text)) {
    if (line.starts_with('\t')) {
      outline_shell(line.substr(std::min(line.find_first_not_of("\t @-+"), line.size())), outline);
    } else {
      outline_make_variable(line, outline);
    }
  }
}

}  // namespace offramp
