#include "wrap/events.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>

#include "util/files.h"
#include "util/text.h"

namespace offramp {
namespace {

std::vector<std::filesystem::path> event_logs(const std::filesystem::path& session) {
  std::vector<std::filesystem::path> logs;
  std::error_code gone;
  for (const auto& entry : std::filesystem::directory_iterator(session / "offramp-events", gone)) {
    if (entry.path().extension() == ".log") logs.push_back(entry.path());
  }
  std::sort(logs.begin(), logs.end());
  return logs;
}

// A process holds a lock on its log, so a reused id is never taken for it.
int lock_holder(const std::filesystem::path& log) {
  const int file = open(log.c_str(), O_RDONLY | O_CLOEXEC);
  struct flock lock = {.l_type = F_RDLCK, .l_whence = SEEK_SET};
  const bool held = fcntl(file, F_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
  close(file);
  return held ? std::max(lock.l_pid, 0) : 0;
}

int64_t event_number(std::string_view field) {
  int64_t number = 0;
  std::from_chars(field.data(), field.data() + field.size(), number);
  return number;
}

ProcessLog read_process(std::filesystem::path log) {
  constexpr size_t kFields = 8;
  ProcessLog process = {.live_pid = lock_holder(log)};
  const std::string text = read_file(log);
  const std::vector<std::string_view> fields = split(text, '\0');
  const int cells = open(log.replace_extension(".cells").c_str(), O_RDONLY | O_CLOEXEC);
  for (size_t i = 0; i + kFields < fields.size(); i += kFields) {
    const std::string_view* field = &fields[i];
    int64_t figures[3] = {1, 1, 0};
    const int64_t cell = event_number(field[7]);
    if (cell >= 0 && pread(cells, figures, sizeof figures, cell * int64_t{sizeof figures}) < 0) continue;
    process.events.push_back({std::string(field[0]), std::string(field[1]), std::string(field[2]),
                              std::string(field[3]), static_cast<int>(event_number(field[4])), std::string(field[5]),
                              event_number(field[6]), figures[0], figures[1]});
  }
  close(cells);
  return process;
}

}  // namespace

const Event* ProcessLog::find(std::string_view kind) const {
  const auto found = std::ranges::find_if(events, [&](const Event& event) { return event.kind == kind; });
  return found == events.end() ? nullptr : &*found;
}

std::vector<ProcessLog> read_events(const std::filesystem::path& session) {
  std::vector<ProcessLog> processes;
  for (const std::filesystem::path& log : event_logs(session)) processes.push_back(read_process(log));
  return processes;
}

std::vector<int> live_processes(const std::filesystem::path& session) {
  std::vector<int> ids;
  for (const std::filesystem::path& log : event_logs(session)) {
    if (const int id = lock_holder(log); id != 0) ids.push_back(id);
  }
  return ids;
}

}  // namespace offramp
