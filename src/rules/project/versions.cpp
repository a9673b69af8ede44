#include "rules/project/versions.h"

#include <algorithm>
#include <string>
#include <vector>

#include "util/text.h"

namespace offramp {
namespace {

std::vector<int> leading_numbers(std::string_view version) {
  std::vector<int> numbers;
  for (const std::string_view part : split(version.substr(0, version.find_first_not_of("0123456789.")), '.')) {
    if (part.empty() || part.size() > 8) break;
    numbers.push_back(std::stoi(std::string(part)));
  }
  return numbers;
}

bool meets_clause(std::vector<int> have, std::string_view clause) {
  const size_t digit = clause.find_first_of("0123456789");
  if (digit == std::string_view::npos) return true;
  const std::string_view sign = trim(clause.substr(0, digit));
  std::vector<int> want = leading_numbers(clause.substr(digit));
  const size_t given = want.size();
  want.resize(std::max({have.size(), given, size_t{2}}));
  have.resize(want.size());
  const auto shares = [&](size_t count) { return std::equal(want.begin(), want.begin() + count, have.begin()); };
  const bool equal = clause.ends_with('*') || sign == "=" ? shares(given) : have == want;
  if (sign == "!=") return !equal;
  if (sign == ">=") return have >= want;
  if (sign == "<=") return have <= want;
  if (sign == ">") return have > want;
  if (sign == "<") return have < want;
  if (sign == "~=") return have >= want && shares(std::max<size_t>(given, 1) - 1);
  if (sign == "~") return have >= want && shares(2);
  if (sign == "^") return have >= want && shares(1);
  return equal;
}

}  // namespace

bool version_meets(std::string_view version, std::string_view constraints) {
  const std::string bare = replace_all(replace_all(constraints, "(", ""), ")", "");
  const std::vector<std::string_view> clauses = split(bare, ',');
  return std::ranges::all_of(
      clauses, [&](std::string_view clause) { return meets_clause(leading_numbers(version), trim(clause)); });
}

}  // namespace offramp
