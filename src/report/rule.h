// What a finding's rule means. `explain`, SARIF and the rules page all read this.
#pragma once

#include <string_view>
#include <vector>

namespace offramp {

struct RuleText {
  std::string_view id;       // stable: users name it in `ignore[...]`
  std::string_view title;    // one line
  std::string_view reason;   // why it matters
  std::string_view example;  // source that gives the finding
  std::string_view source;   // ids from data/sources.tsv, separated by commas
};

// Define one at namespace scope, beside the code that reports it, and it is listed.
struct Rule : RuleText {
  explicit Rule(const RuleText& text);
  Rule(const Rule&) = delete;
  Rule& operator=(const Rule&) = delete;
};

// Sorted by id.
const std::vector<const Rule*>& all_rules();
const Rule* find_rule(std::string_view id);

}  // namespace offramp
