// The call graph of installed packages, and which of their functions can reach a blocker.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "rules/python.h"

namespace offramp {

class PackageGraph {
 public:
  struct Reach {
    std::vector<std::string> chain;  // dotted names, from the one asked about to the one that holds the blocker
    const Finding* blocker;
    bool always;  // no step of the chain is under a condition
  };

  // A source's path starts with its package's name. `outcomes` has one entry for each source.
  PackageGraph(const std::vector<PythonSource>& sources, const std::vector<Outcome>& outcomes, unsigned threads);

  // For a call of a resolved name, such as "pkg.Net().encode".
  [[nodiscard]] std::optional<Reach> from_call(std::string_view name) const;
  // For an import of a module, or of a name in one.
  [[nodiscard]] std::optional<Reach> from_import(std::string_view name) const;

  // A module, class or function.
  struct Unit {
    struct Step {
      std::string to;
      bool always;
    };
    enum class Type : uint8_t { Alias, Module, Class, Function } type = Type::Function;
    std::string meaning;             // of an alias: the name that it was imported from
    std::vector<std::string> bases;  // a class's bases, or a module's star imports
    std::vector<Step> steps;
    std::optional<Finding> blocker;
    bool blocks_always = false;
  };
  using Units = std::map<std::string, Unit, std::less<>>;

 private:
  using Entry = Units::value_type;
  // For each unit that reaches a blocker, the next on a shortest way there; null for the one that holds it.
  using Ways = std::map<const Entry*, const Entry*>;

  [[nodiscard]] const Entry* lookup(std::string_view name, int& steps) const;
  [[nodiscard]] const Entry* member(const Entry& owner, std::string_view name, int& steps) const;
  [[nodiscard]] const Entry* lookup(std::string_view name) const;
  [[nodiscard]] Ways find_ways(bool only_certain) const;
  [[nodiscard]] std::optional<Reach> reach(const Entry* start) const;

  Units units_;
  Ways certain_, possible_;
};

}  // namespace offramp
