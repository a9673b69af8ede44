// Keeps secrets out of packs and reports. The words and prefixes are in data/pack/secrets.tsv.
#pragma once

#include <set>
#include <string>
#include <string_view>

#include "pack/entry.h"

namespace offramp {

inline constexpr std::string_view kRedacted = "<redacted>";

// Whether the name says that this value is a secret.
bool is_secret(std::string_view name, std::string_view value);

class Secrets {
 public:
  // Notes the values of secret settings, to know them under any other name.
  void learn(const Facts& settings);
  [[nodiscard]] Facts removed_from(const Facts& settings) const;

 private:
  [[nodiscard]] std::string without_known(std::string text) const;

  std::set<std::string> known_;
};

// The values of the variables known to matter, and the names of the rest.
Facts kept_variables(const Facts& variables);

}  // namespace offramp
