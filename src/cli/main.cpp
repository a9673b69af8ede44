
#include <csignal>
#include <map>
#include <print>

#include "cli/command.h"
#include "cli/usage.h"
#include "util/error.h"
#include "util/printable.h"
#include "util/text.h"

namespace offramp {
namespace {

constexpr int kUnusable = 2;

constexpr const char* kFirstSteps = R"(To move a project, with --to ascend or --to gaudi:
  offramp scan my-project --to ascend                     see what will break
  offramp port my-project --to ascend -o ported           write a ported copy
  offramp rehearse --to ascend -- python ported/train.py  train it on a simulated device, on any machine

`offramp COMMAND --help` gives a command's flags and an example.)";

struct CommandEntry {
  const char* summary;
  Action (*add_flags)(CLI::App&);
};

std::map<std::string, CommandEntry>& commands() {
  static std::map<std::string, CommandEntry> entries;
  return entries;
}

// CLI11 reads `[a,b]` as two values. So each word of a wrapper's COMMAND passes through it behind a NUL, which no
// argument can hold. The result is in reverse, as CLI11 takes it.
std::vector<std::string> guarded_arguments(CLI::App& app, std::vector<std::string> words) {
  const auto named = app.get_subcommands([&](CLI::App* one) { return !words.empty() && one->check_name(words[0]); });
  if (CLI::Option* command = named.empty() ? nullptr : named.front()->get_option_no_throw("COMMAND")) {
    command->transform([](const std::string& word) { return word.substr(word.starts_with('\0') ? 1 : 0); });
    bool after_dashes = false;
    for (std::string& word : words) {
      if (after_dashes) word.insert(0, 1, '\0');
      after_dashes |= word == "--";
    }
  }
  return {words.rbegin(), words.rend()};
}

// For help and completion. Target::choose checks the value, which may also come from the settings.
std::string listed_choices(std::string_view table_name) {
  std::vector<std::string_view> keys;
  for (const Row& row : table(table_name).rows()) keys.push_back(row.key());
  return "{" + join(keys, ",") + "}";
}

int dispatch(int argc, char** argv) {
  CLI::App app("Move GPU training code to Ascend NPUs and Gaudi HPUs, and show that the move worked.", "offramp");
  lay_out_help(app);
  app.footer(kFirstSteps);
  app.set_version_flag("--version", "offramp " OFFRAMP_VERSION);
  app.require_subcommand(1);
  // msprobe puts it before `config_check`. A pack says what it holds, so the value is not needed.
  app.add_option("-f,--framework")->group("");
  std::map<const CLI::App*, Action> actions;
  for (const auto& [name, entry] : commands()) {
    CLI::App* command = app.add_subcommand(name, entry.summary)->footer("");
    actions[command] = entry.add_flags(*command);
  }
  std::vector<std::string> words(argv + 1, argv + argc);
  if (words.empty()) {
    std::print(stderr, "{}", app.help());
    return kUnusable;
  }
  if (words.front() == "help") {
    words.erase(words.begin());
    words.emplace_back("--help");
  }
  try {
    app.parse(guarded_arguments(app, words));
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    throw Error(describe_mistake(app, error));
  }
  return actions.at(app.get_subcommands().front())();
}

}  // namespace

Command::Command(const char* name, const char* summary, Action (*add_flags)(CLI::App&)) {
  commands()[name] = {summary, add_flags};
}

void add_target_flags(CLI::App& app, TargetChoice& choice) {
  app.add_option("--to", choice.to, "The target; portable is for scan and port")->type_name(listed_choices("targets"));
  std::vector<std::string_view> usual;
  for (const Row& target : table("targets").rows()) usual.append_range(target.list("chip"));
  app.add_option("--chip", choice.chip, std::format("The target's chip (default: {})", join(usual, ", ")))
      ->type_name(listed_choices("chips"));
  app.add_option("-v,--torch", choice.torch, "The PyTorch release on the target (default: the newest known)")
      ->type_name("X.Y");
  app.add_option("--mode", choice.mode, "Gaudi's execution mode (default: eager)")->type_name("{eager,compile,lazy}");
}

}  // namespace offramp

int main(int argc, char** argv) {
  // A limit on file size then fails a write, as a full disk does, instead of ending the process halfway. Unlike
  // SIG_IGN, a handler does not pass to the commands that offramp starts.
  if (std::signal(SIGXFSZ, [](int) {}) == SIG_IGN) std::signal(SIGXFSZ, SIG_IGN);
  try {
    return offramp::dispatch(argc, argv);
  } catch (const std::exception& error) {
    std::print(stderr, "offramp: {}\n", offramp::printable(error.what()));
    return offramp::kUnusable;
  }
}
