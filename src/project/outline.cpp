#include "project/outline.h"

#include <algorithm>
#include <cctype>
#include <utility>

#include "source/lines.h"
#include "util/text.h"

namespace offramp {
namespace {

using SettingOrigin = Outline::Setting::Origin;

bool starts_python(std::string_view word) {
  const std::string program = lower(split(word, '/').back());
  return program.starts_with("python") || program.ends_with(".py") ||
         one_of(program, {"torchrun", "accelerate", "deepspeed"}) || (word.starts_with('$') && program.contains("py"));
}

bool is_override_key(std::string_view key) {
  const auto allowed = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_' || c == '.' || c == '+'; };
  return !key.empty() && std::ranges::all_of(key, allowed);
}

// The variables that a launcher passes on: `env A=1`, `docker run -e A`, `mpirun -x A`, `sbatch --export=ALL,A=1`.
void outline_passed_variables(const std::vector<std::string_view>& words, Outline& outline) {
  bool in_env = false;
  for (size_t i = 1; i < words.size(); ++i) {
    const std::string_view word = words[i];
    const bool after_flag = one_of(words[i - 1], {"-e", "--env", "-x", "-u", "printenv"});
    in_env = words[i - 1] == "env" || (in_env && words[i - 1].contains("="));
    const std::string_view name = word.substr(0, word.find('='));
    if (one_of(name, {"--export", "--env"}) && name != word) {
      for (const std::string_view item : split(word.substr(name.size() + 1), ',')) {
        const std::string_view passed = split(item, '=').front();
        if (is_variable_name(passed)) outline.variables.push_back({.name = passed, .set = passed != item});
      }
    } else if (is_variable_name(name) && name != word) {
      outline.variables.push_back(assigned_variable(name, word.substr(name.size() + 1)));
      if (in_env && word.data()[-1] == ' ') outline.variables.back().repeatable = word.substr(name.size());
    } else if (is_variable_name(name) && after_flag) {
      outline.variables.push_back({.name = name});
    }
  }
}

void outline_arguments(const std::vector<std::string_view>& words, Outline& outline) {
  // Words that start with a flag were kept in a variable or a list, for a command elsewhere.
  const bool proven = words.front().starts_with("--") || std::ranges::any_of(words, starts_python);
  for (size_t i = 0; i < words.size(); ++i) {
    const std::string_view key = words[i].substr(0, words[i].find('='));
    const bool is_flag = key.starts_with('-');
    if (!is_flag && (!is_override_key(key) || is_variable_name(key))) continue;
    const SettingOrigin origin = is_flag ? SettingOrigin::Flag : SettingOrigin::Override;
    const bool yacs_key = key.contains(".") && is_variable_name(split(key, '.').back());
    if (key != words[i]) {
      outline.settings.push_back({setting_key(key), value_or_default(words[i].substr(key.size() + 1)), origin, proven});
    } else if ((is_flag || yacs_key) && i + 1 < words.size() && !words[i + 1].starts_with('-')) {
      outline.settings.push_back({setting_key(key), value_or_default(words[i + 1]), origin, proven});
      for (size_t next = i + 2; is_flag && next < words.size() && words[next].starts_with("cuda:"); ++next) {
        outline.settings.push_back({setting_key(key), words[next], origin, proven});
      }
    } else if (is_flag) {
      outline.settings.push_back({setting_key(key), key.substr(key.size()), origin, proven});
    }
  }
}

void outline_installs(const std::vector<std::string_view>& words, Outline& outline) {
  const auto is_installer = [](std::string_view word) {
    return one_of(split(word, '/').back(), {"pip", "pip3", "conda", "mamba", "micromamba"});
  };
  const auto install = std::find(std::ranges::find_if(words, is_installer), words.end(), "install");
  for (auto word = install; word != words.end() && ++word != words.end();) {
    if (!one_of(word[-1], {"-c", "-r", "-n", "--channel"})) outline_requirement(*word, {.list = "command"}, outline);
  }
}

}  // namespace

Outline outline_file(std::string_view text, FileKind kind, std::string_view path) {
  Outline outline;
  if (kind == FileKind::Shell) outline_shell(text, outline);
  if (kind == FileKind::Dockerfile) outline_dockerfile(text, outline);
  if (kind == FileKind::Makefile) outline_makefile(text, outline);
  if (kind == FileKind::Requirements) outline_requirements(text, outline);
  if (kind == FileKind::SetupCfg) outline_setup_cfg(text, outline);
  if (kind == FileKind::Python) outline_setup_py(text, outline);
  if (is_config(kind)) outline_config(text, kind, path, outline);
  return outline;
}

void outline_command(Outline::Command command, Outline& outline) {
  if (command.words.empty() || one_of(command.words.front(), {"echo", "printf", "grep", "sed", "awk"})) return;
  outline_passed_variables(command.words, outline);
  outline_arguments(command.words, outline);
  outline_installs(command.words, outline);
  outline.commands.push_back(std::move(command));
}

void outline_assignments(std::string_view text, Outline& outline) {
  const std::vector<std::string_view> words = words_in(text);
  for (const std::string_view word : words) {
    const std::string_view name = word.substr(0, word.find('='));
    if (!is_variable_name(name)) continue;
    if (name != word) {
      outline.variables.push_back(assigned_variable(name, word.substr(name.size() + 1)));
    } else if (word.data() == words.front().data()) {
      outline.variables.push_back(words.size() > 1 ? assigned_variable(name, words.back()) : Outline::Variable{name});
    }
  }
}

std::vector<std::string_view> continued_lines(std::string_view text) {
  std::vector<std::string_view> lines;
  bool continues = false;
  for (const std::string_view whole : split(without_bom(text), '\n')) {
    const std::string_view line = trim(whole);
    if (line.empty() || line.starts_with('#')) continue;
    if (!std::exchange(continues, line.ends_with('\\'))) lines.push_back(whole);
    lines.back() = {lines.back().data(), line.data() + line.size()};
  }
  return lines;
}

std::string setting_key(std::string_view written) {
  return replace_all(lower(written.substr(std::min(written.find_first_not_of("-+"), written.size()))), "-", "_");
}

std::string_view unquoted(std::string_view word) {
  const bool quoted = word.find_first_of("\"'") == 0 && word.find(word.front(), 1) == word.size() - 1;
  return quoted ? word.substr(1, word.size() - 2) : word;
}

std::vector<std::string_view> words_in(std::string_view text) {
  std::vector<std::string_view> words;
  for (text = trim(text); !text.empty(); text = trim(text)) {
    const std::string_view word = text.substr(0, text.find_first_of(" \t\r\n"));
    if (word != "\\") words.push_back(word);
    text.remove_prefix(word.size());
  }
  return words;
}

bool is_variable_name(std::string_view word) {
  return !word.empty() && word.front() >= 'A' &&
         word.find_first_not_of("ABCDEFGHIJKLMNOPQRSTUVWXYZ_0123456789") == std::string_view::npos;
}

Outline::Variable assigned_variable(std::string_view name, std::string_view written) {
  const std::string_view value = value_or_default(written);
  const bool literal = value.find_first_of("$`\"'\\{") == std::string_view::npos;
  return {.name = name, .set = true, .literal = literal ? std::optional(value) : std::nullopt};
}

std::string_view value_or_default(std::string_view word) {
  word = unquoted(word);
  if (!word.starts_with("${") || word.find('}') != word.size() - 1) return word;
  const size_t sign = word.find_first_of("-=");
  return sign == std::string_view::npos ? word : unquoted(word.substr(sign + 1, word.size() - sign - 2));
}

}  // namespace offramp
