#include "rehearsal/originals.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <format>
#include <fstream>

#include "util/error.h"
#include "util/files.h"
#include "wrap/events.h"

namespace offramp {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kOriginalsFolder = "offramp-originals";
constexpr size_t kMostFileNotes = 10;

bool same_bytes(const fs::path& first, const fs::path& second) {
  if (fs::file_size(first) != fs::file_size(second)) return false;
  std::ifstream a(first, std::ios::binary), b(second, std::ios::binary);
  return a && b && std::equal(std::istreambuf_iterator<char>(a), {}, std::istreambuf_iterator<char>(b));
}

bool is_unchanged(const fs::path& path, const fs::path& kept) {
  const fs::file_type type = fs::symlink_status(kept).type();
  if (fs::symlink_status(path).type() != type) return false;
  if (type == fs::file_type::symlink) return fs::read_symlink(path) == fs::read_symlink(kept);
  return type == fs::file_type::directory || same_bytes(path, kept);
}

void copy_entry(const fs::path& from, const fs::path& to) {
  fs::create_directories(to.parent_path());
  fs::copy(from, to, fs::copy_options::recursive | fs::copy_options::copy_symlinks);
}

}  // namespace

size_t end_processes(const fs::path& session) {
  size_t stragglers = 0;
  for (int round = 0; round < 300; ++round) {
    const std::vector<int> live = live_processes(session);
    if (live.empty()) break;
    if (round == 200) stragglers = live.size();
    for (const int id : live) {
      if (round >= 200) kill(id, SIGKILL);
    }
    usleep(10'000);
  }
  return stragglers;
}

Originals::Originals(Session& session) : session_(session), start_(fs::current_path()) {
  make_folder(session.folder() / kOriginalsFolder);
  int ends[2];
  const pid_t child = pipe2(ends, O_CLOEXEC) == 0 ? fork() : -1;
  if (child < 0) throw Error(std::format("cannot start a process: {}", std::strerror(errno)));
  if (child > 0) {
    close(ends[0]);
    guardian_ = ends[1];
    waitpid(child, nullptr, 0);
    return;
  }
  // In a session of its own, it outlasts a kill of the whole process group.
  setsid();
  if (fork() != 0) _exit(0);
  for (const int file : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO, ends[1]}) close(file);
  if (char dismissed = 0; read(ends[0], &dismissed, 1) == 0) {
    end_processes(session.folder());
    restore();
    session.~Session();
  }
  _exit(0);
}

Originals::~Originals() {
  // If the guardian is gone there is nobody to dismiss.
  const auto old = std::signal(SIGPIPE, SIG_IGN);
  [[maybe_unused]] const ssize_t sent = write(guardian_, "", 1);
  std::signal(SIGPIPE, old);
  close(guardian_);
}

fs::path Originals::place_for(const fs::path& path) {
  if (aside_.empty()) {
    const fs::path home = access(start_.c_str(), W_OK) == 0 ? start_ : fs::temp_directory_path();
    int number = 1;
    fs::create_directories(home / "offramp-rehearsal");
    while (!fs::create_directory(aside_ = home / "offramp-rehearsal" / std::to_string(number))) ++number;
  }
  const fs::path relative = path.lexically_relative(start_);
  return aside_ / (*relative.begin() == ".." ? path.relative_path() : relative);
}

std::string Originals::restore_one(const fs::path& path, const fs::path& kept, uintmax_t inode) {
  const bool is_file = fs::is_regular_file(fs::symlink_status(kept));
  std::string note;
  if (!is_unchanged(path, kept)) {
    const std::string name = path.lexically_proximate(start_);
    struct stat now{};
    const bool replaced = lstat(path.c_str(), &now) == 0;
    note = std::format("Put back {}, which the script deleted.", name);
    if (replaced) {
      // The original matters more than the rehearsal's version, which a full disk may have no room for.
      try {
        const fs::path place = place_for(path);
        copy_entry(path, place);
        set_aside_.push_back(place.lexically_proximate(start_));
        note = std::format("Put back {}; the rehearsal's version is {}.", name, set_aside_.back());
      } catch (const fs::filesystem_error& error) {
        note = std::format("Put back {}; the rehearsal's version is lost: {}.", name, error.code().message());
      }
    }
    if (replaced && is_file && S_ISREG(now.st_mode) && now.st_ino == inode) {
      // In place, which also mends the file's other hard links.
      fs::permissions(path, fs::perms::owner_write, fs::perm_options::add);
      fs::copy_file(kept, path, fs::copy_options::overwrite_existing);
    } else {
      fs::remove_all(path);
      copy_entry(kept, path);
    }
    restored_.push_back(name);
  }
  if (is_file && fs::last_write_time(path) != fs::last_write_time(kept)) {
    fs::last_write_time(path, fs::last_write_time(kept));
  }
  if (is_file && fs::status(path).permissions() != fs::status(kept).permissions()) {
    fs::permissions(path, fs::status(kept).permissions());
  }
  return note;
}

std::vector<std::string> Originals::restore() {
  // By path, so that a folder comes before its files.
  std::map<fs::path, std::pair<fs::path, uintmax_t>> entries;
  std::error_code gone;
  for (const auto& entry : fs::directory_iterator(session_.folder() / kOriginalsFolder, gone)) {
    const fs::path kept = fs::path(entry.path()).replace_extension();
    if (entry.path().extension() != ".path" || !fs::exists(fs::symlink_status(kept))) continue;
    const std::string target = fs::read_symlink(entry.path());
    entries[target.substr(target.find(':') + 1)] = {kept, std::stoull(target)};
  }
  std::vector<std::string> notes;
  for (const auto& [path, entry] : entries) {
    try {
      std::string note = restore_one(path, entry.first, entry.second);
      if (!note.empty() && restored_.size() <= kMostFileNotes) notes.push_back(std::move(note));
    } catch (const fs::filesystem_error& error) {
      session_.keep();
      failures_.push_back({"not-restored", entry.first, error.code().message(), path});
    }
  }
  if (restored_.size() > kMostFileNotes) {
    notes.push_back(std::format("Put back {} more{}.", restored_.size() - kMostFileNotes,
                                aside_.empty() ? "" : "; the rehearsal's versions are in " + aside_.string()));
  }
  return notes;
}

}  // namespace offramp
