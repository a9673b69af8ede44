#include "pack/snapshot.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <format>
#include <print>
#include <set>

#include "pack/launch.h"
#include "pack/pack.h"
#include "pack/packages.h"
#include "pack/secrets.h"
#include "util/embedded.h"
#include "util/error.h"
#include "util/files.h"
#include "util/printable.h"
#include "util/text.h"
#include "wrap/events.h"
#include "wrap/process.h"
#include "wrap/session.h"

namespace offramp {
namespace {

constexpr const char* kSnapshotHook = "offramp.snapshot";
constexpr const char* kRecordedFolder = "recorded";  // each process leaves a file there when it has finished

std::map<std::string, std::string> recorder_settings(const Snapshot& snapshot) {
  return {{"steps", std::to_string(snapshot.steps)}, {"stop", snapshot.stop ? "yes" : ""}};
}

void equip_session(const Session& session) {
  session.write("fingerprint.so", embedded("fingerprint.so"));
  make_folder(session.folder() / kRecordedFolder);
}

LaunchFacts named_files(const Snapshot& snapshot) {
  LaunchFacts facts;
  for (const std::string& file : snapshot.files) add_launch_file(file, facts);
  return facts;
}

void check_pack_path(const std::filesystem::path& output) {
  const std::filesystem::path folder = std::filesystem::absolute(output).parent_path();
  make_folder(folder);
  if (access(folder.c_str(), W_OK) != 0) fail_on_file("write", output, errno);
  if (!std::filesystem::exists(output)) return;
  if (!std::filesystem::is_regular_file(output) || !one_of(read_file(output, 2), {"", "PK"})) {
    throw Error(std::format("{} exists and is no zip file; choose another name for the pack", output.string()));
  }
}

class Assembly {
 public:
  Assembly(const std::filesystem::path& session, LaunchFacts named) : processes_(read_events(session)) {
    std::map<int, const ProcessLog*> trainers;  // of each, the first process that trained
    for (const ProcessLog& process : processes_) {
      // A process learns its rank anew if it joins a group after trying its model out.
      if (const auto rank = std::ranges::find_last(process.events, "rank", &Event::kind); !rank.empty()) {
        const ProcessLog*& chosen = trainers[std::stoi(rank.front().subject)];
        if (chosen == nullptr || (!has_stepped(*chosen) && has_stepped(process))) chosen = &process;
      }
      for (const Event& event : process.events) {
        if (event.kind == "problem") problems_.insert(event.subject);
      }
    }
    add_shared(trainers.empty() ? main_process() : trainers.begin()->second, std::move(named));
    for (const auto& [rank, process] : trainers) add_rank(rank, *process);
    for (const auto& [place, entry] : entries) {
      if (place.section == Section::Hyperparameters && place.rank == kEverywhere) secrets_.learn(entry.settings);
    }
    for (auto& [place, entry] : entries) {
      if (place.section == Section::Hyperparameters || place.section == Section::Dataset) {
        entry.settings = secrets_.removed_from(entry.settings);
      }
    }
  }

  [[nodiscard]] std::string problems() const { return join(problems_, "; "); }

  [[nodiscard]] std::string description() const {
    int steps = 0;
    for (const auto& [place, entry] : entries) {
      if (place.section == Section::Weights) steps = std::max(steps, place.step);
    }
    if (ranks.empty()) return "the environment, and no training";
    return std::format("{} of {}", counted(steps, "step"), counted(std::ssize(ranks), "rank"));
  }

  PackEntries entries;
  std::set<int> ranks;

 private:
  static bool has_stepped(const ProcessLog& process) {
    return std::ranges::any_of(process.events,
                               [](const Event& event) { return event.kind == "weights" && event.subject != "0"; });
  }

  Entry facts_of(const Event& event) {
    std::optional<Entry> entry = parse_entry(event.detail);
    if (!entry) problems_.insert(std::format("unreadable {}", event.kind));
    return entry ? std::move(*entry) : Entry{};
  }

  // Where nothing trained: the first that parsed arguments, or else the last to end.
  [[nodiscard]] const ProcessLog* main_process() const {
    const ProcessLog* chosen = nullptr;
    for (const ProcessLog& process : processes_) {
      if (process.find("variables") != nullptr && (chosen == nullptr || chosen->find("arguments") == nullptr)) {
        chosen = &process;
      }
    }
    return chosen;
  }

  [[nodiscard]] const ProcessLog* parent_of(const ProcessLog& child) const {
    const Event* own = child.find("process");
    for (const ProcessLog& process : processes_) {
      const Event* other = process.find("process");
      if (own != nullptr && other != nullptr && other->subject == own->detail) return &process;
    }
    return nullptr;
  }

  void add_shared(const ProcessLog* process, LaunchFacts named) {
    if (process == nullptr) problems_.insert("no Python process was seen");
    Facts variables, &hyperparameters = named.hyperparameters;
    // A worker of mp.spawn gets its arguments from its parent.
    const ProcessLog* parent = process != nullptr && !process->find("arguments") ? parent_of(*process) : nullptr;
    const bool inherits = parent != nullptr && parent->find("arguments") != nullptr;
    for (const ProcessLog* log : {inherits ? parent : nullptr, process}) {
      if (log == nullptr) continue;
      for (const Event& event : log->events) {
        if (!one_of(event.kind, {"arguments", "config", "variables", "python", "command"})) continue;
        const Entry facts = facts_of(event);
        if (event.kind == "arguments") {
          for (const auto& [key, value] : facts.settings) hyperparameters["args." + key] = value;
        } else if (event.kind == "config") {
          add_found_config(facts.setting("path"), facts.setting("flag"), facts.setting("text"), hyperparameters);
        } else if (event.kind == "variables") {
          variables = facts.settings;
        } else if (event.kind == "python") {
          Facts& packages = entries[{Section::Pip}].settings = installed_packages(facts.setting("path"));
          packages["python"] = facts.setting("version");
        } else if (const std::string words = facts.setting("words"); !words.empty()) {
          const std::vector<std::string_view> list = split(words, '\0');
          add_command_line({list.begin(), list.end()}, hyperparameters);
        }
      }
    }
    secrets_.learn(variables);
    secrets_.learn(named.variables);
    // What a run really had counts before what a script says.
    if (process != nullptr && process->find("rank") != nullptr) named.variables.swap(variables);
    named.variables.merge(variables);
    entries[{Section::Env}].settings = kept_variables(named.variables);
    if (!hyperparameters.empty()) entries[{Section::Hyperparameters}].settings = std::move(hyperparameters);
  }

  void add_rank(int rank, const ProcessLog& process) {
    ranks.insert(rank);
    entries[{Section::Random, rank}];
    for (const Event& event : process.events) {
      const std::optional<Section> section = section_named(event.kind);
      const int step = event.subject.empty() || !section ? kEverywhere : std::stoi(event.subject);
      if (section) entries[{*section, rank, step}].add(facts_of(event));
    }
  }

  std::vector<ProcessLog> processes_;
  std::set<std::string> problems_;
  Secrets secrets_;
};

}  // namespace

int take_snapshot(const Snapshot& snapshot) {
  const LaunchFacts named = named_files(snapshot);
  check_pack_path(snapshot.output);
  const Session session(kSnapshotHook, recorder_settings(snapshot));
  equip_session(session);
  const bool has_command = !snapshot.command.empty();
  std::string said;
  const auto write = [&](int status) {
    const Assembly assembly(session.folder(), named);
    const std::string problems = assembly.problems();
    write_pack(snapshot.output, {has_command, has_command ? snapshot.steps : 0, status, problems}, assembly.entries);
    return std::format("offramp: wrote {}: {}{}{}", snapshot.output.string(), assembly.description(),
                       problems.empty() ? "" : "; not recorded: ", problems);
  };
  const auto say = [&](const std::string& message) {
    if (std::exchange(said, message) != message) std::print(stderr, "{}\n", printable(message));
  };
  // The run may go on for days, so the pack is written as soon as no more ranks are finishing.
  ptrdiff_t finished = 0, written = 0;
  const auto write_when_recorded = [&] {
    try {
      const ptrdiff_t now = std::distance(std::filesystem::directory_iterator(session.folder() / kRecordedFolder), {});
      if (std::exchange(finished, now) != now || std::exchange(written, now) == now) return;
      const std::string message = write(0);
      // A run that is stopping prints its last words first.
      if (!snapshot.stop) say(message);
    } catch (const std::exception&) {
      // The run must go on. If the failure lasts, the last writing reports it.
    }
  };
  const int status =
      run_command(has_command ? snapshot.command : std::vector<std::string>{"python3", "-c", ""}, write_when_recorded);
  say(write(finished > 0 ? 0 : status));
  return status;
}

std::filesystem::path begin_own_snapshot() {
  Session session(kSnapshotHook, recorder_settings({}));
  equip_session(session);
  session.keep();
  return session.folder();
}

void end_own_snapshot(const std::filesystem::path& session, const Snapshot& snapshot, bool has_model, int64_t since) {
  Assembly assembly(session, named_files(snapshot));
  check_pack_path(snapshot.output);
  // Held until this process ends.
  flock(open(std::filesystem::absolute(snapshot.output).parent_path().c_str(), O_RDONLY | O_CLOEXEC), LOCK_EX);
  struct stat old{};
  if (stat(snapshot.output.c_str(), &old) == 0 && old.st_mtim.tv_sec * 1'000'000'000 + old.st_mtim.tv_nsec >= since) {
    const Pack others(snapshot.output);
    const std::set<int>& own = assembly.ranks;
    const bool defers = !own.contains(0) && others.has({Section::Random, 0});
    for (const auto& [place, sources] : others.places()) {
      if (place.rank == kEverywhere ? defers : !own.contains(place.rank)) assembly.entries[place] = others.read(place);
    }
  }
  write_pack(snapshot.output, {has_model, has_model ? snapshot.steps : 0, 0, assembly.problems()}, assembly.entries);
}

}  // namespace offramp
