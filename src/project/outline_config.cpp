#include <algorithm>

#include "project/outline.h"
#include "source/config.h"
#include "util/text.h"

namespace offramp {
namespace {

using RequirementSyntax = Outline::Requirement::Syntax;

bool holds_environment(std::string_view key) {
  return one_of(lower(key),
                {"env", "envs", "env_set", "env_vars", "environment", "environment_variables", "variables"});
}

class ConfigReader {
 public:
  ConfigReader(std::string_view text, std::string_view path, Outline& outline)
      : text_(text), is_pyproject_(split(path, '/').back() == "pyproject.toml"), outline_(outline) {}

  void read(const std::vector<ConfigValue>& values) {
    for (size_t i = 0; i < values.size(); ++i) {
      const ConfigValue& value = values[i];
      if (value.path.empty() || read_requirement(value) || read_variable(value)) continue;
      const std::string key = setting_key(value.dotted_key());
      if (value.path.back().is_item() && key == "defaults") continue;
      // Hydra's `defaults` choose files by name, and packaging metadata is no setting.
      if ((key.starts_with("defaults.") && value.path[1].is_item()) || (is_pyproject_ && !key.starts_with("tool."))) {
        continue;
      }
      if (!one_of(split(key, '.').back(), {"command", "cmd", "run", "script", "entrypoint", "args"})) {
        outline_.settings.push_back({key, written(value)});
      } else if (!value.path.back().is_item() || value.text.contains(" ")) {
        outline_shell(written(value), outline_);
      } else {
        Outline::Command command{{written(value)}};
        while (i + 1 < values.size() && values[i + 1].path.back().index > 0 && !values[i + 1].text.contains(" ")) {
          command.words.push_back(written(values[++i]));
        }
        outline_command(std::move(command), outline_);
      }
    }
  }

 private:
  [[nodiscard]] std::string_view written(const ConfigValue& value) const {
    return text_.substr(value.begin, value.end - value.begin);
  }

  [[nodiscard]] std::string_view written(const ConfigStep& step) const {
    return text_.substr(step.offset, step.key.size());
  }

  bool read_requirement(const ConfigValue& value) {
    const std::string key = value.dotted_key();
    const bool is_item = value.path.back().is_item();
    const bool optional = key.starts_with("project.optional-dependencies.") || key.starts_with("dependency-groups.");
    if (is_pyproject_ && is_item && (key == "project.dependencies" || optional)) {
      outline_requirement(written(value),
                          {.syntax = RequirementSyntax::ListedString, .list = key, .optional = optional}, outline_);
    } else if (is_item && one_of(key, {"dependencies", "dependencies.pip"})) {
      outline_requirement(written(value), {.list = "conda"}, outline_);
    } else if (key.starts_with("tool.poetry.dependencies.")) {
      if (value.path.size() > 4 && value.path[4].key != "version") return true;
      outline_requirement(written(value.path[3]), {.list = "poetry"}, outline_);
      if (!outline_.requirements.empty()) outline_.requirements.back().versions = written(value);
    } else {
      return false;
    }
    return true;
  }

  bool read_variable(const ConfigValue& value) {
    const ConfigStep& last = value.path.back();
    const bool in_environment = std::any_of(value.path.end() - std::min<size_t>(value.path.size(), 3), value.path.end(),
                                            [](const ConfigStep& step) { return holds_environment(step.key); });
    const std::string_view text = written(value);
    if (const size_t at = text.find("env:"); at != std::string_view::npos && text.contains("${")) {
      const std::string_view rest = text.substr(at + std::string_view("env:").size());
      outline_.variables.push_back({.name = rest.substr(0, rest.find_first_of(",}"))});
    }
    if (is_variable_name(last.key) && written(last) == last.key) {
      outline_.variables.push_back(assigned_variable(written(last), text));
      outline_.variables.back().proven = in_environment;
    } else if (in_environment && last.key == "name" && is_variable_name(text)) {
      outline_.variables.push_back({.name = text, .set = true});
    } else if (in_environment && last.is_item()) {
      outline_assignments(text, outline_);
      return true;
    }
    return false;
  }

  std::string_view text_;
  bool is_pyproject_;
  Outline& outline_;
};

}  // namespace

std::vector<ConfigValue> read_config(std::string_view text, FileKind kind) {
  return (kind == FileKind::Json ? read_json : kind == FileKind::Yaml ? read_yaml : read_toml)(text);
}

void outline_config(std::string_view text, FileKind kind, std::string_view path, Outline& outline) {
  // A workflow describes the machines that test the project, not the ones that train.
  if (path.starts_with(".github/")) return;
  try {
    const std::vector<ConfigValue> values = read_config(text, kind);
    const bool is_records =
        kind == FileKind::Json && !values.empty() && !values[0].path.empty() && values[0].path[0].is_item();
    if (!is_records) ConfigReader(text, path, outline).read(values);
  } catch (const ConfigError& error) {
    outline.unread.push_back(
        {text, std::string("This file is ") + error.what() + ". It", std::min<size_t>(error.offset, text.size())});
  }
}

}  // namespace offramp
