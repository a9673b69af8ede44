// Passes the ranks' output on in whole lines, each behind its rank's tag, and copies it to the ranks' logs.
#pragma once

#include <filesystem>
#include <string>
#include <thread>
#include <vector>

namespace offramp {

class RankOutput {
 public:
  // Opens `rank-N.log` for each rank in `log_folder`, unless that is empty. Throws Error.
  RankOutput(const std::vector<int>& ranks, const std::filesystem::path& log_folder);
  RankOutput(const RankOutput&) = delete;
  RankOutput& operator=(const RankOutput&) = delete;
  ~RankOutput() { finish(); }

  // In the new process of the rank at `index`: takes over its stdout and stderr.
  void connect(size_t index) const;
  // Once every rank has started. It works on a thread, so that a slow reader never delays stopping the ranks.
  void start();
  // Once every rank has ended: passes on what is left.
  void finish();

  // The last lines that the rank wrote to stderr, or failing that to stdout, tagged.
  [[nodiscard]] std::string last_lines(size_t index) const;

 private:
  struct Stream {
    int from = -1, into = -1;  // the pipe's ends
    int to = -1, log = -1;
    std::string tag;
    std::string unfinished;
    std::string recent;
  };

  void pump();
  void read_from(Stream& stream);
  void pass_on(Stream& stream, size_t size);
  void close_stream(Stream& stream);

  std::vector<Stream> streams_;  // each rank's stdout, then its stderr
  int finished_[2] = {-1, -1};   // a pipe that closes when the ranks have ended
  std::thread thread_;
};

}  // namespace offramp
