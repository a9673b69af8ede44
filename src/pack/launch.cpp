#include "pack/launch.h"

#include <algorithm>
#include <cctype>
#include <format>

#include "pack/secrets.h"
#include "project/outline.h"
#include "source/lines.h"
#include "util/error.h"
#include "util/files.h"
#include "util/text.h"

namespace offramp {
namespace {

// A second value of a key is kept as key#2.
void add_launch_setting(Facts& facts, const std::string& key, const std::string& value) {
  constexpr int kMostValues = 16;
  for (int copy = 1; copy <= kMostValues; ++copy) {
    if (facts.try_emplace(copy == 1 ? key : std::format("{}#{}", key, copy), value).first->second == value) return;
  }
}

bool is_flag_word(std::string_view word) { return word.size() > 1 && word.starts_with('-') && !number_in(word); }

bool is_override_word(std::string_view word) {
  const size_t equals = word.find('=');
  return equals != word.npos && equals > 0 && word.find_first_of("/: ") > equals;
}

std::string command_key(std::string_view written) {
  written.remove_prefix(std::min(written.find_first_not_of("-+"), written.size()));
  return "command." + replace_all(written, "-", "_");
}

void add_config_values(const std::vector<ConfigValue>& values, Facts& facts) {
  Facts own;
  for (const ConfigValue& value : values) {
    std::string key = "config";
    for (const ConfigStep& step : value.path) key += "." + (step.is_item() ? std::to_string(step.index) : step.key);
    // {name: HF_TOKEN, value: ...}, as Kubernetes lists variables.
    const auto name = own.find(key.substr(0, key.rfind('.')) + ".name");
    const bool named_secret = key.ends_with(".value") && name != own.end() && is_secret(name->second, value.text);
    own[key] = named_secret ? std::string(kRedacted) : value.text;
  }
  for (const auto& [key, value] : own) add_launch_setting(facts, key, value);
}

class LaunchScript {
 public:
  explicit LaunchScript(std::string_view text) : text_(text) {
    outline_shell(text, outline_);
    for (const Outline::Variable& variable : outline_.variables) {
      if (variable.set) assignments_[variable.name][variable.name.data()] = assigned_text(variable);
    }
  }

  void add_to(LaunchFacts& facts) {
    for (const auto& [name, values] : assignments_) {
      facts.variables[std::string(name)] = expand(values.rbegin()->second, values.rbegin()->first, 0);
    }
    for (const Outline::Command& command : outline_.commands) {
      const auto launcher = std::ranges::find_if(command.words, starts_training);
      // A string or an array of flags is a command of its own.
      const bool only_flags = !command.words.empty() && command.words.front().starts_with("--");
      if (!only_flags && (launcher == command.words.end() || command.words.front() == "echo")) continue;
      std::vector<std::string> words;
      for (auto word = only_flags ? command.words.begin() : launcher + 1; word != command.words.end(); ++word) {
        const std::string expanded = expand(*word, word->data(), 0);
        if (word->starts_with('$') && (expanded.contains("--") || expanded.empty() || word->contains("@"))) continue;
        if (word->ends_with(".py") || *word == "-m") {
          add_command_line(words, facts.hyperparameters);
          words.clear();
          if (*word == "-m" && word + 1 != command.words.end()) ++word;
        } else if (word->starts_with('$') && is_override_word(expanded)) {
          for (const std::string_view part : words_in(expanded)) words.emplace_back(part);
        } else if (!one_of(*word, {"launch", "-u"})) {
          words.push_back(expanded);
        }
      }
      add_command_line(words, facts.hyperparameters);
    }
  }

 private:
  static bool starts_training(std::string_view word) {
    const std::string_view program = split(word, '/').back();
    return program.starts_with("python") || word.ends_with(".py") ||
           one_of(program, {"torchrun", "msrun", "deepspeed", "accelerate", "llamafactory-cli", "swift"});
  }

  [[nodiscard]] std::string_view assigned_text(const Outline::Variable& variable) const {
    if (variable.literal) return *variable.literal;
    std::string_view rest = text_.substr(variable.name.data() + variable.name.size() - text_.data());
    rest.remove_prefix(std::min(rest.find_first_not_of("+="), rest.size()));
    if (rest.starts_with('"') || rest.starts_with('\'')) return rest.substr(1, rest.find(rest.front(), 1) - 1);
    if (rest.starts_with('(') || rest.starts_with("$(")) return rest.substr(0, rest.find(')') + 1);
    return rest.substr(0, rest.find_first_of(" \t\r\n;"));
  }

  // Puts in the values that the script gave before `place`. Within arithmetic, a name needs no `$`.
  std::string expand(std::string_view word, const char* place, int depth) {
    constexpr int kDeepest = 8;
    constexpr size_t kLongest = 4096;
    const bool arithmetic = word.starts_with("$((");
    std::string result;
    for (size_t at = 0; at < word.size() && result.size() < kLongest;) {
      const bool braced = word.substr(at).starts_with("${");
      const size_t start = at + (braced ? 2 : word[at] == '$' ? 1 : 0);
      size_t end = start;
      while (end < word.size() && (std::isalnum(static_cast<unsigned char>(word[end])) != 0 || word[end] == '_')) ++end;
      const size_t after = std::max(braced ? std::min(word.find('}', end), word.size() - 1) + 1 : end, at + 1);
      std::string_view written = word.substr(at, after - at);
      at = after;
      const auto values = assignments_.find(word.substr(start, end - start));
      if ((written.starts_with('$') || arithmetic) && values != assignments_.end() && depth < kDeepest && --work_ > 0) {
        if (auto value = values->second.lower_bound(place); value != values->second.begin()) {
          --value;
          result += expand(value->second, value->first, depth + 1);
          continue;
        }
      }
      result += braced ? value_or_default(written) : written;
    }
    return result;
  }

  std::string_view text_;
  Outline outline_;
  std::map<std::string_view, std::map<const char*, std::string_view>> assignments_;
  int64_t work_ = 100'000;  // variables that double each other would take for ever
};

}  // namespace

void add_command_line(const std::vector<std::string>& words, Facts& hyperparameters) {
  int position = 0;
  for (size_t i = 0; i < words.size(); ++i) {
    const std::string& word = words[i];
    const auto next_is_value = [&] { return i + 1 < words.size() && !is_flag_word(words[i + 1]); };
    const bool names_secret = is_secret(word, "text") && i + 1 < words.size() && !words[i + 1].starts_with("--");
    if (is_override_word(word)) {
      const size_t equals = word.find('=');
      add_launch_setting(hyperparameters, command_key(word.substr(0, equals)),
                         std::string(unquoted(word.substr(equals + 1))));
    } else if (is_flag_word(word) || (names_secret && !word.contains("/"))) {
      if (word == "--") continue;
      std::vector<std::string_view> values;
      if (next_is_value() || names_secret) values.push_back(words[++i]);
      while (next_is_value() && !is_override_word(words[i + 1])) values.push_back(words[++i]);
      add_launch_setting(hyperparameters, command_key(word), values.empty() ? "true" : join(values, " "));
    } else {
      add_launch_setting(hyperparameters, std::format("command.{}", ++position), word);
    }
  }
}

void add_launch_file(const std::filesystem::path& path, LaunchFacts& facts) {
  const FileKind kind = kind_of_file(path);
  if (kind != FileKind::Shell && !is_config(kind)) {
    read_file(path, 1);  // for the cause, if it cannot be read
    throw Error(std::format("{} is no shell script, YAML, JSON or TOML file; a command goes after --", path.string()));
  }
  const std::string text = read_text_file(path, size_limit(kind));
  if (kind == FileKind::Shell) {
    const std::string script = replace_all(without_bom(text), "\r\n", "\n");
    return LaunchScript(script).add_to(facts);
  }
  try {
    add_config_values(read_config(text, kind), facts.hyperparameters);
  } catch (const ConfigError& error) {
    const auto line = 1 + std::count(text.begin(), text.begin() + std::min<size_t>(error.offset, text.size()), '\n');
    throw Error(std::format("{}:{}: this is {}", path.string(), line, error.what()));
  }
}

void add_found_config(const std::filesystem::path& path, std::string_view flag, std::string_view text, Facts& facts) {
  constexpr size_t kMostValues = 5000, kMostValuesOfUnnamedJson = 64;
  const std::string name = lower(path.filename().string()), hints = name + lower(flag);
  const auto says = [&](std::initializer_list<std::string_view> parts) {
    return std::ranges::any_of(parts, [&](std::string_view part) { return hints.contains(part); });
  };
  if (is_secret(name, "text") || says({"tokenizer", "vocab"})) return;
  std::vector<ConfigValue> values;
  try {
    values = read_config(text, kind_by_name(path));
  } catch (const ConfigError&) {
    return;
  }
  const bool is_named = says({"conf", "cfg", "param", "setting", "args", "deepspeed", "option"});
  const bool is_list = !values.empty() && (values.front().path.empty() || values.front().path.front().is_item());
  const bool has_list = std::ranges::any_of(values, [](const ConfigValue& value) {
    return std::ranges::any_of(value.path, [](const ConfigStep& step) { return step.is_item(); });
  });
  const bool like_data = has_list || values.size() > kMostValuesOfUnnamedJson || says({"data", "label", "sample"});
  if (is_list || values.size() > kMostValues || (name.ends_with(".json") && !is_named && like_data)) return;
  add_config_values(values, facts);
}

}  // namespace offramp
