// What the rules need of a file that is not Python, whatever its syntax. Every view points into the file's text.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "project/file_kind.h"
#include "source/config.h"

namespace offramp {

struct Outline {
  // `device: cuda` in a config, `--device cuda` or `trainer.device=cuda` in a command, or `DEVICE=cuda`.
  struct Setting {
    enum class Origin : uint8_t { Config, Flag, Override, Variable };
    std::string key;  // dotted, in lower case, with `_` for `-`
    std::string_view value;
    Origin origin = Origin::Config;
    bool proven = true;  // whether the value goes to the training code, and nowhere else
  };

  // One mention of an environment variable.
  struct Variable {
    std::string_view name;
    bool set = false;
    std::optional<std::string_view> literal;
    // `=VALUE` as written, if one more NAME=VALUE may follow it.
    std::string_view repeatable;
    bool proven = true;
  };

  struct Command {
    std::vector<std::string_view> words;  // without enclosing quotes; a scheduler's directive starts with `#SBATCH`
    bool tested = false;                  // the script goes on if it fails
    bool captured = false;                // its output is read
  };

  struct Requirement {
    enum class Syntax : uint8_t { Line, ListedString, Other };
    std::string name;  // normalised
    std::string_view written_name;
    std::string_view versions;  // such as `>=2.1,<3`; if empty, it points where they would stand
    std::string_view rest;      // a marker, a URL or options
    Syntax syntax = Syntax::Other;
    std::string list;  // requirements that are installed together share it
    bool optional = false;
  };

  // Text that no rule looks into, and why.
  struct Unread {
    std::string_view text;
    std::string what;
    std::optional<size_t> syntax_error;  // its offset in `text`
  };

  std::vector<Setting> settings;
  std::vector<Variable> variables;
  std::vector<Command> commands;
  std::vector<Requirement> requirements;
  std::vector<Unread> unread;
  // False for a file that is only reported on.
  bool editable = true;
};

// A Python file is taken for a setup.py. `path` is relative to the project.
Outline outline_file(std::string_view text, FileKind kind, std::string_view path);

// Throws ConfigError.
std::vector<ConfigValue> read_config(std::string_view text, FileKind kind);

// Each adds to `outline`.
void outline_shell(std::string_view text, Outline& outline);
void outline_config(std::string_view text, FileKind kind, std::string_view path, Outline& outline);
void outline_dockerfile(std::string_view text, Outline& outline);
void outline_makefile(std::string_view text, Outline& outline);
void outline_requirements(std::string_view text, Outline& outline);
void outline_setup_cfg(std::string_view text, Outline& outline);
void outline_setup_py(std::string_view text, Outline& outline);

// One command's words.
void outline_command(Outline::Command command, Outline& outline);
// `NAME=value` or `NAME value`, as Docker's ENV and IPython's %env take them.
void outline_assignments(std::string_view text, Outline& outline);
// One requirement, such as `torch>=2; sys_platform == "linux"`. `form` says where it stands.
void outline_requirement(std::string_view text, Outline::Requirement form, Outline& outline);

// What the readers share.
// The lines that are no comment, each with those that a backslash joins to it. Their indentation stays.
std::vector<std::string_view> continued_lines(std::string_view text);
std::string setting_key(std::string_view written);
std::string_view unquoted(std::string_view word);
std::vector<std::string_view> words_in(std::string_view text);
bool is_variable_name(std::string_view word);
// `name` set to `written`, which is a literal if it expands nothing.
Outline::Variable assigned_variable(std::string_view name, std::string_view written);
// The word itself, or `cuda` for `${1:-cuda}`.
std::string_view value_or_default(std::string_view word);

}  // namespace offramp
