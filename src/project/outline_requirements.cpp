#include <algorithm>
#include <cctype>

#include "project/outline.h"
#include "source/lines.h"
#include "util/text.h"

namespace offramp {

void outline_requirement(std::string_view text, Outline::Requirement form, Outline& outline) {
  text = trim(text);
  if (const size_t channel = text.find("::"); channel != std::string_view::npos) text.remove_prefix(channel + 2);
  const auto in_name = [](unsigned char c) { return std::isalnum(c) != 0 || c == '-' || c == '_' || c == '.'; };
  form.written_name = {text.begin(), std::find_if_not(text.begin(), text.end(), in_name)};
  if (form.written_name.empty() || std::isalnum(static_cast<unsigned char>(text.front())) == 0) return;
  form.name = replace_all(replace_all(lower(form.written_name), "_", "-"), ".", "-");
  text.remove_prefix(form.written_name.size());
  if (text.starts_with('[')) text.remove_prefix(text.find(']') + 1);
  const size_t end = std::min({text.find_first_of(";@\\"), text.find(" --"), text.size()});
  const std::string_view versions = trim(text.substr(0, end));
  form.versions = text.substr(0, versions.data() + versions.size() - text.data());
  form.rest = text.substr(form.versions.size());
  outline.requirements.push_back(std::move(form));
}

void outline_requirements(std::string_view text, Outline& outline) {
  for (std::string_view line : split(without_bom(text), '\n')) {
    line = trim(line.substr(0, std::min(line.find(" #"), line.find("\t#"))));
    if (line.starts_with('-')) {
      outline_command({words_in(line)}, outline);
    } else if (split(line, '@').front().contains("://")) {
      // A repository is known by its last name.
      const std::string_view name = split(split(line, '@').front(), '/').back();
      outline_requirement(name.substr(0, name.find_first_of(".#")), {}, outline);
    } else {
      outline_requirement(line, {.syntax = Outline::Requirement::Syntax::Line}, outline);
    }
  }
}

}  // namespace offramp
