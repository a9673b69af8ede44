#include "pack/snapshot.h"

#include <algorithm>
#include <memory>

#include "cli/command.h"
#include "util/error.h"
#include "util/files.h"
#include "util/text.h"

namespace offramp {
namespace {

// The parser drops the `--` between the files and the command, so they are told apart here.
void split_off_command(Snapshot& snapshot) {
  std::string line = read_file("/proc/self/cmdline");
  line.pop_back();
  const std::vector<std::string_view> words = split(line, '\0');
  const auto dashes = std::ranges::find(words, "--");
  if (dashes == words.end()) return;
  snapshot.command.assign(dashes + 1, words.end());
  if (snapshot.command.empty()) throw Error("no command follows --");
  snapshot.files.resize(snapshot.files.size() - std::min(snapshot.files.size(), snapshot.command.size()));
}

const Command kSnapshotCommand("snapshot", "Record the set-up and the first steps of a run", [](CLI::App& app) {
  const auto snapshot = std::make_shared<Snapshot>();
  app.add_option("-o,--output", snapshot->output, "The pack to write, a zip file")->type_name("PATH")->required();
  app.add_option("--steps", snapshot->steps, "How many optimizer steps to record (default: 2)")
      ->check(CLI::Range(1, 1000));
  app.add_flag("--stop", snapshot->stop, "End the run once they are recorded");
  app.add_option("FILE", snapshot->files, "Launch scripts and configs to record; then -- and the command, if any");
  app.footer("Example: offramp snapshot -o gpu.zip --stop -- python train.py");
  return Action([snapshot] {
    split_off_command(*snapshot);
    return take_snapshot(*snapshot);
  });
});

// These two are for python/offramp/snapshot/checker.py.
const Command kBeginSnapshotCommand("snapshot-begin", "", [](CLI::App& app) {
  app.group("");
  return Action([] {
    write_stream(stdout, begin_own_snapshot().native());
    return 0;
  });
});

const Command kEndSnapshotCommand("snapshot-end", "", [](CLI::App& app) {
  struct Flags {
    Snapshot snapshot;
    std::string session;
    bool is_static = false;
    int64_t since = 0;
  };
  const auto flags = std::make_shared<Flags>();
  app.group("");
  app.add_option("SESSION", flags->session)->required();
  app.add_option("FILE", flags->snapshot.files);
  app.add_option("-o", flags->snapshot.output)->required();
  app.add_option("--steps", flags->snapshot.steps);
  app.add_option("--since", flags->since);
  app.add_flag("--static", flags->is_static);
  return Action([flags] {
    end_own_snapshot(flags->session, flags->snapshot, !flags->is_static, flags->since);
    return 0;
  });
});

}  // namespace
}  // namespace offramp
