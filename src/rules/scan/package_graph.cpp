#include "rules/scan/package_graph.h"

#include <algorithm>
#include <deque>
#include <format>

#include "source/modules.h"
#include "source/names.h"
#include "source/shapes.h"
#include "util/parallel.h"
#include "util/text.h"

namespace offramp {
namespace {

using Unit = PackageGraph::Unit;

bool runs_always(Node node) {
  for (Node part = node; part && !part.is(Kind::Function); part = part.parent()) {
    const Node parent = part.parent();
    if (parent.is(Kind::If, Kind::Boolean) && part != parent.first()) return false;
    if (parent.is(Kind::Conditional, Kind::Try, Kind::Case, Kind::Lambda)) return false;
    if (!parent.is(Kind::Block) || !parent.parent().is(Kind::Function)) continue;
    // An earlier `if ...: return` may be the way round.
    const auto leaves = [&](Node earlier) {
      return earlier.end() <= part.begin() && earlier.is(Kind::If, Kind::Try) && earlier.text().contains("return");
    };
    if (parent.children().find(leaves)) return false;
  }
  return true;
}

bool always_blocks(const Finding& finding) {
  return finding.level == Level::Manual || (finding.level == Level::Auto && finding.rule == "cuda-library");
}

// A port leaves an installed package as it is, so what it would rewrite there fails too, if it acts on the device. A
// mere name of one, or a question such as is_available(), does no harm. `start` is the use's first token.
bool acts_on_cuda(Node start) {
  if (const Node string = start.is(Kind::String) ? start : start.enclosing(Kind::String)) {
    Node value = string;
    if (callee_name(call_taking(value)) == "device") value = call_taking(value);
    return keyword_of(value) == "device" || one_of(callee_name(call_taking(value)), {"to", "init_process_group"});
  }
  for (Node link = start; link.parent().is(Kind::Attribute, Kind::Call); link = link.parent()) {
    const std::string_view name = callee_name(link.parent());
    if (name.starts_with("is_") || name.contains("seed") ||
        one_of(name, {"empty_cache", "device_count", "autocast", "GradScaler", "custom_fwd", "custom_bwd"})) {
      return false;
    }
    if (name == "cuda" || (!name.empty() && link.text().contains("cuda."))) return true;
  }
  return false;
}

// Reads the units of one module.
class ModuleReader {
 public:
  ModuleReader(const PythonSource& source, const Outcome& outcome)
      : tree_(source.read()), lines_(tree_.source()), package_(replace_all(folder_of(source.path), "/", ".")) {
    const std::string_view path = source.path;
    module_ = path.ends_with("__init__.py") ? package_ : replace_all(path.substr(0, path.rfind('.')), "/", ".");
    for (const Finding& finding : outcome.findings) {
      if (always_blocks(finding)) blockers_[finding.line] = &finding;
      if (finding.level == Level::Auto) blockers_.emplace(finding.line, &finding);
    }
  }

  PackageGraph::Units read() {
    units_[module_].type = Unit::Type::Module;
    if (tree_.error()) return std::move(units_);
    Names& names = names_.emplace(tree_, [](std::string_view, std::string_view, bool) { return std::string(); });
    for (const std::string& star : names.scopes().star_imports()) units_[module_].bases.push_back(absolute(star));
    for (const Binding& binding : names.scopes().imports()) add_import(binding);
    for (const Node node : tree_.root().walk()) {
      if (node.is(Kind::Class, Kind::Function)) add_definition(node);
      if (node.is(Kind::Call)) add_call(node);
      if (!blockers_.empty() && !node.first()) add_blocker(node, node, true);
    }
    return std::move(units_);
  }

 private:
  [[nodiscard]] std::string absolute(std::string_view name) const {
    if (name.starts_with("<here>")) return module_ + std::string(name.substr(name.find('>') + 1));
    if (!name.starts_with('.')) return std::string(name);
    std::string_view base = package_;
    for (name.remove_prefix(1); name.starts_with('.'); name.remove_prefix(1)) base = owner_of(base);
    return name.empty() ? std::string(base) : std::format("{}.{}", base, name);
  }

  // An inner function counts as part of the outer one.
  [[nodiscard]] std::string name_of(Node definition) const {
    if (!definition) return module_;
    const Node outer = definition.enclosing(Kind::Function, Kind::Class);
    if (definition.enclosing(Kind::Function)) return name_of(outer);
    return std::format("{}.{}", name_of(outer), definition[Field::Name].text());
  }

  // What runs `node`: a function, or for a class's body its module.
  Unit& unit_of(Node node) { return units_[name_of(node.enclosing(Kind::Function))]; }

  static bool is_certain(Node node) {
    return runs_always(node) && !node.enclosing(Kind::Function).enclosing(Kind::Function);
  }

  // Gives the unit that runs `user` the blocker that is on `place`'s line.
  void add_blocker(Node place, Node user, bool at_column) {
    const auto found = blockers_.find(lines_.line(place.begin()));
    if (found == blockers_.end() || (at_column && lines_.column(place.end()) <= found->second->column)) return;
    if (under_main_guard(user) || !(always_blocks(*found->second) || (at_column && acts_on_cuda(place)))) return;
    Unit& unit = unit_of(user);
    const bool always = is_certain(user) && !user.enclosing(Kind::Parameters);
    if (unit.blocker && (unit.blocks_always || !always)) return;
    unit.blocker = *found->second;
    unit.blocks_always = always;
  }

  void add_import(const Binding& binding) {
    const ImportedName imported = imported_name(binding.value);
    if (!binding.name.enclosing(Kind::Function, Kind::Class)) {
      const std::string name = std::format("{}.{}", module_, binding.name.text());
      const std::string meaning = absolute(imported.meaning);
      if (name != meaning) units_.try_emplace(name, Unit{.type = Unit::Type::Alias, .meaning = meaning});
    }
    if (!is_certain(binding.name)) return;
    for (const std::string& module : {imported.module, imported.loaded}) {
      if (!module.empty()) unit_of(binding.name).steps.push_back({"import " + absolute(module), true});
    }
  }

  void add_definition(Node definition) {
    if (definition.enclosing(Kind::Function)) return;
    const std::string name = name_of(definition);
    Unit& unit = units_[name];
    unit.type = definition.is(Kind::Class) ? Unit::Type::Class : Unit::Type::Function;
    if (definition.is(Kind::Function)) return;
    for (const Node base : definition[Field::Superclasses].children()) {
      if (!names_->resolve(base).empty()) unit.bases.push_back(absolute(names_->resolve(base)));
    }
    // A model that is made will be called.
    for (const char* method : {"__init__", "forward", "__call__"}) unit.steps.push_back({name + "." + method, true});
  }

  void add_call(Node call) {
    if (under_main_guard(call)) return;
    Node called = callee(call);
    if (called.is(Kind::Subscript)) called = called.first();  // a kernel's launch
    const Node root = root_of(called);
    if (root.is(Kind::Identifier) && !blockers_.empty()) {
      for (const Binding* binding : names_->scopes().reaching(root)) {
        if (binding->how == Binding::Imported) add_blocker(binding->name, call, false);
      }
    }
    std::string name = absolute(names_->resolve(called));
    if (const Node holder =
            called.is(Kind::Attribute) ? names_->scopes().class_of_self(called.first()) : call.missing();
        holder && (name.empty() || names_->definition(called))) {
      name = std::format("{}.{}", name_of(holder), last_name(called));
    } else if (name.starts_with("builtins.super().")) {
      const std::string base = absolute(names_->resolve(call.enclosing(Kind::Class)[Field::Superclasses].first()));
      name = std::format("{}.{}", base, last_name(called));
    }
    if (top_of(name) != "builtins" && top_of(name) != "torch" && !name.empty()) {
      unit_of(call).steps.push_back({std::move(name), is_certain(call)});
    }
  }

  Tree tree_;
  Lines lines_;
  std::optional<Names> names_;
  std::string package_, module_;
  std::map<int, const Finding*> blockers_;  // by line
  PackageGraph::Units units_;
};

}  // namespace

PackageGraph::PackageGraph(const std::vector<PythonSource>& sources, const std::vector<Outcome>& outcomes,
                           unsigned threads) {
  std::vector<Units> modules(sources.size());
  parallel_for(sources.size(), threads, [&](size_t i) { modules[i] = ModuleReader(sources[i], outcomes[i]).read(); });
  // A module has a key of its own, as `from .run import run` gives its name to a function.
  for (Units& module : modules) {
    for (auto& [name, unit] : module) {
      const std::string key = unit.type == Unit::Type::Module ? "import " + name : name;
      units_.try_emplace(key, std::move(unit));
    }
  }
  certain_ = find_ways(true);
  possible_ = find_ways(false);
}

const PackageGraph::Entry* PackageGraph::member(const Entry& owner, std::string_view name, int& steps) const {
  if (--steps < 0) return nullptr;
  const bool is_module = owner.second.type == Unit::Type::Module;
  const std::string dotted = std::format("{}.{}", owner.first.substr(is_module ? owner.first.find(' ') + 1 : 0), name);
  if (const auto found = units_.find(dotted); found != units_.end()) {
    if (found->second.type != Unit::Type::Alias) return &*found;
    return lookup(found->second.meaning, steps);
  }
  for (const std::string& base : owner.second.bases) {
    // A star import's module is named in full, so that a package with hundreds of them stays within the budget.
    if (is_module && !units_.contains(std::format("{}.{}", base, name))) {
      const auto inner = units_.find("import " + base);
      if (inner == units_.end() || inner->second.bases.empty()) continue;
    }
    const Entry* inherited = lookup(is_module ? "import " + base : base, steps);
    if (const Entry* found = inherited != nullptr ? member(*inherited, name, steps) : nullptr) return found;
  }
  const auto submodule = units_.find("import " + dotted);
  return submodule != units_.end() ? &*submodule : nullptr;
}

const PackageGraph::Entry* PackageGraph::lookup(std::string_view name, int& steps) const {
  if (const auto found = units_.find(name); found != units_.end() && found->second.type != Unit::Type::Alias) {
    return &*found;
  }
  if (name.starts_with("import ")) return nullptr;
  const std::string plain = replace_all(name, "()", "");
  const std::string_view owner_name = owner_of(plain);
  if (owner_name.empty()) return lookup("import " + plain, steps);
  // What is inside a module is found there, even if the package gives the module's name to something else.
  const Entry* owner = lookup(std::format("import {}", owner_name), steps);
  if (owner == nullptr) owner = lookup(owner_name, steps);
  if (owner == nullptr) return nullptr;
  const Entry* found = member(*owner, leaf_of(plain), steps);
  // An autograd Function's apply() runs its forward().
  return found == nullptr && leaf_of(plain) == "apply" ? member(*owner, "forward", steps) : found;
}

const PackageGraph::Entry* PackageGraph::lookup(std::string_view name) const {
  int steps = 2000;
  return lookup(name, steps);
}

PackageGraph::Ways PackageGraph::find_ways(bool only_certain) const {
  std::map<const Entry*, std::vector<const Entry*>> callers;
  std::map<std::string_view, const Entry*> resolved;
  Ways ways;
  std::deque<const Entry*> queue;
  for (const Entry& entry : units_) {
    const Unit& unit = entry.second;
    if (unit.blocker && (unit.blocks_always || !only_certain)) ways.emplace(queue.emplace_back(&entry), nullptr);
    for (const auto& [to, always] : unit.steps) {
      if (only_certain && !always) continue;
      const auto [target, fresh] = resolved.try_emplace(to);
      if (fresh) target->second = lookup(to);
      callers[target->second].push_back(&entry);
    }
  }
  for (; !queue.empty(); queue.pop_front()) {
    for (const Entry* caller : callers[queue.front()]) {
      if (ways.emplace(caller, queue.front()).second) queue.push_back(caller);
    }
  }
  return ways;
}

std::optional<PackageGraph::Reach> PackageGraph::reach(const Entry* start) const {
  const bool always = certain_.contains(start);
  const Ways& ways = always ? certain_ : possible_;
  if (!ways.contains(start)) return std::nullopt;
  Reach found{.always = always};
  for (const Entry* entry = start; entry != nullptr; entry = ways.at(entry)) {
    found.chain.push_back(entry->first);
    if (const auto& blocker = entry->second.blocker) found.blocker = &*blocker;
  }
  return found;
}

std::optional<PackageGraph::Reach> PackageGraph::from_call(std::string_view name) const {
  return units_.contains(std::format("import {}", top_of(name))) ? reach(lookup(name)) : std::nullopt;
}

std::optional<PackageGraph::Reach> PackageGraph::from_import(std::string_view name) const {
  for (; !name.empty(); name = owner_of(name)) {
    if (auto found = reach(lookup(std::format("import {}", name))); found && found->always) return found;
  }
  return std::nullopt;
}

}  // namespace offramp
