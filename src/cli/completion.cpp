// Each shell's script asks `offramp complete` at every Tab, so completion always fits the installed flags.

#include <format>
#include <map>
#include <memory>

#include "cli/usage.h"
#include "report/rule.h"
#include "util/files.h"

namespace offramp {
namespace {

// Where offramp offers nothing, each completes file names. After `--`, each completes the wrapped command.
const std::map<std::string, std::string_view> kCompletionScripts = {
    {"bash", R"sh(_offramp() {
  local i
  for ((i = 1; i < COMP_CWORD; i++)); do
    if [[ ${COMP_WORDS[i]} == -- ]]; then
      if declare -F _command_offset >/dev/null; then _command_offset $((i + 1)); fi
      return
    fi
  done
  # Bash makes three words of --to=x.
  local words=("${COMP_WORDS[@]:1:COMP_CWORD-1}")
  [[ ${words[*]: -1} != = ]] || unset 'words[-1]'
  mapfile -t COMPREPLY < <(offramp complete -- "${words[@]}" "$2" | cut -f1)
}
complete -o default -F _offramp offramp
)sh"},
    {"fish", R"sh(function __offramp
    set -l words (commandline -opc)[2..-1]
    set -l current (commandline -ct)
    if set -l dashes (contains -i -- -- $words)
        set -e words[1..$dashes]
        complete -C (string join -- ' ' (string escape -- $words) "$current")
    else
        offramp complete -- $words "$current" | string match -e ''
        or __fish_complete_path "$current"
    end
end
complete -c offramp -f -a '(__offramp)'
)sh"},
    {"zsh", R"sh(_offramp() {
  local dashes=${words[(i)--]}
  if ((dashes < CURRENT)); then
    shift dashes words
    ((CURRENT -= dashes))
    _normal
    return
  fi
  local -a offers=(${(f)"$(offramp complete -- "${(@)words[2,CURRENT]}")"})
  offers=("${(@)offers/$'\t'/:}")
  if (($#offers)); then _describe offramp offers; else _files; fi
}
compdef _offramp offramp
)sh"},
};

using Offers = std::map<std::string, std::string>;  // each word, with what it means

Offers offer_values(const CLI::Option& option, const std::string& prefix = "") {
  Offers offers;
  for (const std::string& choice : option_choices(option)) offers[prefix + choice];
  if (option.get_type_name() == "RULE") {
    for (const Rule* rule : all_rules()) offers[std::string(rule->id)] = rule->title;
  }
  return offers;
}

// `words` follow `offramp`, and the last is the one being typed.
Offers offer_words(const CLI::App& program, const std::vector<std::string>& words) {
  const CLI::App* app = &program;
  const CLI::Option* wants_value = nullptr;
  for (size_t i = 0; i + 1 < words.size(); ++i) {
    for (const CLI::App* command : listed_commands(*app)) {
      if (wants_value == nullptr && command->get_name() == words[i]) app = command;
    }
    const CLI::Option* option = words[i].starts_with('-') ? app->get_option_no_throw(words[i]) : nullptr;
    wants_value = option != nullptr && option->get_items_expected_min() > 0 ? option : nullptr;
  }
  if (wants_value != nullptr) return offer_values(*wants_value);
  const std::string& typed = words.back();
  Offers offers;
  for (const CLI::App* command : listed_commands(*app)) offers[command->get_name()] = command->get_description();
  for (const CLI::Option* option : listed_options(*app)) {
    if (option->get_positional()) offers.merge(offer_values(*option));
    for (const std::string& name : flag_names(*option)) {
      if (typed.starts_with('-')) offers[name] = option->get_description();
      if (typed.starts_with(name + "=")) return offer_values(*option, name + "=");
    }
  }
  return offers;
}

const Command kCompletionCommand(
    "completion", "Print the script that completes commands in a shell", [](CLI::App& app) {
      const auto shell = std::make_shared<std::string>();
      app.add_option("SHELL", *shell, "bash, fish or zsh")->required()->check(CLI::IsMember(kCompletionScripts));
      app.footer("Example: source <(offramp completion bash)");
      return Action([shell] {
        write_stream(stdout, kCompletionScripts.at(*shell));
        return 0;
      });
    });

const Command kCompleteCommand("complete", "", [](CLI::App& app) {
  const auto words = std::make_shared<std::vector<std::string>>();
  app.group("");
  app.add_option("COMMAND", *words)->required();
  app.positionals_at_end();
  return Action([words, &app] {
    for (const auto& [word, meaning] : offer_words(*app.get_parent(), *words)) {
      if (!word.starts_with(words->back())) continue;
      write_stream(stdout, meaning.empty() ? word + "\n" : std::format("{}\t{}\n", word, meaning));
    }
    return 0;
  });
});

}  // namespace
}  // namespace offramp
