// What `offramp explain` prints, and the pages of docs/ that come from the same data.
#pragma once

#include <map>
#include <string>
#include <string_view>

namespace offramp {

// One line for each rule.
std::string list_rules();

// `topic` is a rule, an API, a library or an environment variable. Throws Error if it is none of them.
std::string explain(std::string_view topic);

// Markdown, by file name.
std::map<std::string, std::string> generated_pages();

}  // namespace offramp
