#include "cluster/rank_output.h"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <climits>
#include <cstring>
#include <format>
#include <utility>

#include "util/files.h"
#include "util/text.h"

namespace offramp {
namespace {

constexpr size_t kLongestLine = 4 << 20, kRecentBytes = 8 << 10, kRecentLines = 20;

bool write_all(int file, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = write(file, bytes.data(), bytes.size());
    pollfd ready = {file, POLLOUT, 0};
    if (written < 0 && (errno != EAGAIN || poll(&ready, 1, -1) < 0)) return false;
    bytes.remove_prefix(std::max<ssize_t>(written, 0));
  }
  return true;
}

// A carriage return ends a line too, so that a progress bar moves.
std::string tagged(std::string_view tag, std::string_view text) {
  std::string result;
  while (!text.empty()) {
    size_t size = std::min(text.find_first_of("\r\n"), text.size() - 1) + 1;
    if (text.substr(size - 1).starts_with("\r\n")) ++size;
    result.append(text.front() == '\r' && size == 1 ? "" : tag).append(text.substr(0, size));
    text.remove_prefix(size);
  }
  if (!result.empty() && !result.ends_with('\n') && !result.ends_with('\r')) result += '\n';
  return result;
}

void open_pipe(int& from, int& into) {
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0) fail_on_file("open", "a pipe", errno);
  from = ends[0];
  into = ends[1];
}

}  // namespace

RankOutput::RankOutput(const std::vector<int>& ranks, const std::filesystem::path& log_folder) {
  if (!log_folder.empty()) make_folder(log_folder);
  for (const int rank : ranks) {
    const std::filesystem::path path = log_folder / std::format("rank-{}.log", rank);
    const int log = log_folder.empty() ? -1 : open(path.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
    if (log < 0 && !log_folder.empty()) fail_on_file("write", path, errno);
    for (const int to : {STDOUT_FILENO, STDERR_FILENO}) {
      Stream& stream = streams_.emplace_back(Stream{.to = to, .log = log, .tag = std::format("[rank {}] ", rank)});
      open_pipe(stream.from, stream.into);
    }
  }
  open_pipe(finished_[0], finished_[1]);
}

void RankOutput::connect(size_t index) const {
  for (const size_t at : {2 * index, 2 * index + 1}) dup2(streams_[at].into, streams_[at].to);
}

void RankOutput::start() {
  for (const Stream& stream : streams_) close(stream.into);
  thread_ = std::thread([this] { pump(); });
}

void RankOutput::finish() {
  if (!thread_.joinable()) return;
  close(finished_[1]);
  thread_.join();
}

void RankOutput::pump() {
  for (bool more = true; more;) {
    std::vector<pollfd> watched;
    for (const Stream& stream : streams_) watched.push_back({stream.from, POLLIN, 0});
    watched.push_back({finished_[0], POLLIN, 0});
    const int ready = poll(watched.data(), watched.size(), -1);
    for (size_t i = 0; i < streams_.size(); ++i) {
      if (watched[i].revents != 0) read_from(streams_[i]);
    }
    more = ready != 1 || watched.back().revents == 0;
  }
  for (Stream& stream : streams_) close_stream(stream);
}

void RankOutput::read_from(Stream& stream) {
  char block[1 << 16];
  const ssize_t size = read(stream.from, block, sizeof block);
  if (size <= 0) return close_stream(stream);
  const std::string_view bytes(block, size);
  if (stream.log >= 0 && !write_all(stream.log, bytes)) {
    write_all(STDERR_FILENO, std::format("offramp: {}log stops here: {}\n", stream.tag, std::strerror(errno)));
    stream.log = -1;
  }
  stream.unfinished += bytes;
  if (const size_t end = bytes.find_last_of("\r\n"); end != std::string_view::npos) {
    pass_on(stream, stream.unfinished.size() - (bytes.size() - end - 1));
  } else if (stream.unfinished.size() > kLongestLine) {
    pass_on(stream, stream.unfinished.size());
  }
}

void RankOutput::pass_on(Stream& stream, size_t size) {
  const std::string lines = tagged(stream.tag, std::string_view(stream.unfinished).substr(0, size));
  stream.unfinished.erase(0, size);
  stream.recent += lines;
  if (stream.recent.size() > 2 * kRecentBytes) stream.recent.erase(0, stream.recent.size() - kRecentBytes);
  // A pipe keeps a write of PIPE_BUF bytes whole, even among the launchers that an engine has started.
  for (std::string_view rest = lines; !rest.empty();) {
    const size_t last = rest.rfind('\n', PIPE_BUF - 1);
    const std::string_view piece = rest.substr(0, last == std::string_view::npos ? rest.find('\n') : last);
    const size_t length = std::min(piece.size() + 1, rest.size());
    // The rank then finds its output closed, as it would without the launcher.
    if (!write_all(stream.to, rest.substr(0, length))) return void(close(std::exchange(stream.from, -1)));
    rest.remove_prefix(length);
  }
}

void RankOutput::close_stream(Stream& stream) {
  if (stream.from < 0) return;
  pass_on(stream, stream.unfinished.size());
  close(std::exchange(stream.from, -1));
}

std::string RankOutput::last_lines(size_t index) const {
  const Stream& stream = streams_[2 * index + (streams_[2 * index + 1].recent.empty() ? 0 : 1)];
  std::vector<std::string_view> lines = split(stream.recent, '\n');
  if (lines.back().empty()) lines.pop_back();
  if (lines.size() > kRecentLines) lines.erase(lines.begin(), lines.end() - kRecentLines);
  std::string text;
  for (const std::string_view line : lines)
    text.append(line.starts_with(stream.tag) ? "" : stream.tag).append(line) += '\n';
  return text;
}

}  // namespace offramp
