// Patterns as .gitignore writes them.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace offramp {

class IgnoreList {
 public:
  // Adds a pattern for each line. They apply below `folder`, which is empty or ends with a slash.
  void add(std::string_view lines, const std::string& folder);
  // Whether the last pattern that matches `path` itself leaves it out.
  [[nodiscard]] bool ignores(std::string_view path, bool is_folder) const;

  [[nodiscard]] size_t size() const { return patterns_.size(); }
  void truncate(size_t size) { patterns_.resize(size); }

 private:
  struct Pattern {
    std::string folder;
    std::vector<std::string> segments;
    bool negated = false;
    bool folders_only = false;
  };
  std::vector<Pattern> patterns_;
};

}  // namespace offramp
