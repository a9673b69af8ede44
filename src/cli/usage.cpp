#include "cli/usage.h"

#include <algorithm>
#include <format>

#include "util/spelling.h"
#include "util/text.h"

namespace offramp {
namespace {

std::string typed_command(const CLI::App& app) {
  std::string words = app.get_name();
  for (const CLI::App* above = app.get_parent(); above != nullptr; above = above->get_parent()) {
    words.insert(0, above->get_name() + " ");
  }
  return words;
}

// CLI11's layout, without its notation for types and checks.
struct PlainHelp : CLI::Formatter {
  std::string make_option_opts(const CLI::Option* option) const override {
    if (option->get_positional() || option->get_items_expected_max() == 0) return "";
    if (const auto choices = option_choices(*option); !choices.empty()) return " " + join(choices, "|");
    const std::string type = option->get_type_name().substr(0, option->get_type_name().find(':'));
    return " " + (one_of(type, {"INT", "UINT", "FLOAT"}) ? "N" : type) + (option->get_required() ? " (required)" : "");
  }

  std::string make_help(const CLI::App* app, std::string name, CLI::AppFormatMode mode) const override {
    const std::string help = replace_all(Formatter::make_help(app, std::move(name), mode), "\n\n\n", "\n\n");
    return help.ends_with('\n') ? help : help + '\n';
  }

  std::string make_option_usage(const CLI::Option* option) const override {
    return (option->get_name() == "COMMAND" ? "-- " : "") + Formatter::make_option_usage(option);
  }
};

std::vector<std::string> flags_of(const CLI::App& app) {
  std::vector<std::string> names;
  for (const CLI::Option* option : listed_options(app)) {
    for (const std::string& name : flag_names(*option)) names.push_back(name);
  }
  return names;
}

std::string describe_unknown_flag(const CLI::App& app, const std::string& flag) {
  const std::string unknown = std::format("`{}` has no flag {}", typed_command(app), flag);
  for (const CLI::App* command : listed_commands(app)) {
    if (command->get_option_no_throw(flag) != nullptr) return unknown + "; put it after the command's name";
  }
  const std::string meant = likely_meant(flag, flags_of(app));
  if (!meant.empty()) return std::format("{}; did you mean {}?", unknown, meant);
  return std::format("{}; see `{} --help`", unknown, typed_command(app));
}

// Empty if every word found a place.
std::string describe_stray_word(const CLI::App& app) {
  std::vector<std::string> words = app.remaining();
  std::erase(words, "--");
  std::vector<std::string> commands;
  for (const CLI::App* command : listed_commands(app)) commands.push_back(command->get_name());
  if (words.empty()) {
    if (commands.empty() || !app.get_subcommands().empty()) return "";
    return std::format("`{}` needs a command; choose from {}", typed_command(app), join(commands, ", "));
  }
  const std::string& word = words.front();
  if (word.starts_with('-')) return describe_unknown_flag(app, word.substr(0, word.find('=')));
  if (!commands.empty()) return std::format("there is no command `{}`; {}", word, suggest_among(word, commands));
  return std::format("`{}` is one argument too many; see `{} --help`", word, typed_command(app));
}

// Empty unless `complaint` is about an option with a list of choices.
std::string describe_wrong_choice(const CLI::App& app, std::string_view complaint) {
  for (const CLI::Option* option : listed_options(app)) {
    const std::vector<std::string> choices = option_choices(*option);
    if (choices.empty() || !complaint.starts_with(option->get_name() + ": ")) continue;
    for (const std::string& value : option->results()) {
      if (std::ranges::contains(choices, value)) continue;
      return std::format("{} {} is unknown; {}", option->get_name(), value, suggest_among(value, choices));
    }
  }
  return "";
}

}  // namespace

std::vector<const CLI::App*> listed_commands(const CLI::App& app) {
  return app.get_subcommands([](const CLI::App* command) { return !command->get_group().empty(); });
}

std::vector<const CLI::Option*> listed_options(const CLI::App& app) {
  return app.get_options([](const CLI::Option* option) { return !option->get_group().empty(); });
}

std::vector<std::string> flag_names(const CLI::Option& option) {
  std::vector<std::string> names;
  for (const std::string& name : option.get_snames()) names.push_back("-" + name);
  for (const std::string& name : option.get_lnames()) names.push_back("--" + name);
  return names;
}

// CLI11 keeps them only in the type's name, as `TEXT:{a,b}`.
std::vector<std::string> option_choices(const CLI::Option& option) {
  const std::string type = option.get_type_name();
  const size_t open = type.find('{');
  if (open == std::string::npos) return {};
  const auto choices = split(std::string_view(type).substr(open + 1, type.find('}') - open - 1), ',');
  return {choices.begin(), choices.end()};
}

void lay_out_help(CLI::App& app) {
  app.formatter(std::make_shared<PlainHelp>());
  app.get_formatter()->label("SUBCOMMAND", "COMMAND");
  app.get_formatter()->label("Positionals", "Arguments");
  app.group("Commands");
}

std::string describe_mistake(const CLI::App& app, const CLI::ParseError& error) {
  const CLI::App* command = &app;
  std::string mistake = describe_stray_word(app);
  while (mistake.empty() && !command->get_subcommands().empty()) {
    command = command->get_subcommands().front();
    mistake = describe_stray_word(*command);
  }
  if (mistake.empty()) mistake = describe_wrong_choice(*command, error.what());
  return mistake.empty() ? std::format("{}; see `{} --help`", error.what(), typed_command(*command)) : mistake;
}

}  // namespace offramp
