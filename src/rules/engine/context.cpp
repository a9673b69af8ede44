#include "rules/engine/context.h"

#include <algorithm>
#include <array>
#include <ranges>

#include "rules/engine/watch.h"
#include "rules/torch/kinds.h"
#include "targets/cuda_api.h"
#include "util/text.h"

namespace offramp {
namespace {

using Registry = std::array<std::vector<Check::Run>, static_cast<size_t>(Kind::Count)>;

Registry& check_registry(Destination destination) {
  static std::array<Registry, 3> registries;
  return registries.at(static_cast<size_t>(destination));
}

Registry& survey_registry() {
  static Registry registry;
  return registry;
}

}  // namespace

Check::Check(std::initializer_list<Kind> kinds, Run run, Turn turn)
    : Check(kinds, run, {Destination::File, Destination::Process, Destination::TorchScript}, turn) {}

Check::Check(std::initializer_list<Kind> kinds, Run run, std::initializer_list<Destination> destinations, Turn turn) {
  for (const Destination destination : destinations) {
    for (const Kind kind : kinds) {
      auto& checks = check_registry(destination)[static_cast<size_t>(kind)];
      checks.insert(turn == First ? checks.begin() : checks.end(), run);
    }
  }
}

Survey::Survey(std::initializer_list<Kind> kinds, Check::Run run) {
  for (const Kind kind : kinds) survey_registry()[static_cast<size_t>(kind)].push_back(run);
}

bool Question::ask(const FlowGraph& graph) const {
  const auto has_bits = [&](Slot slot) { return (graph.bits(slot) & bits) != 0; };
  return std::ranges::any_of(slots, has_bits) && std::ranges::none_of(unless, has_bits);
}

Context::Context(const ProjectView& project, std::string path, bool notebook, const Tree& tree, Names::Exports exports)
    : project_(project),
      path_(std::move(path)),
      notebook_(notebook),
      tree_(tree),
      names_(tree, std::move(exports)),
      values_(path_, names_, project.modules,
              [this](Node node, Origins& origins) { return describe_value(*this, node, origins); }),
      recorder_(path_, tree.source(), project.options),
      exempt_(tree.size()) {}

void Context::survey() {
  values_.connect(root());
  const Registry& surveys = survey_registry();
  for (const Node node : root().walk()) {
    for (const Check::Run run : surveys[static_cast<size_t>(node.kind())]) run(*this, node);
  }
}

void Context::check(const FlowGraph& graph) {
  graph_ = &graph;
  const Registry& checks = check_registry(project_.options.destination);
  for (const Node node : root().walk()) {
    if (is_exempt(node.parent())) exempt(node);
    for (const Check::Run run : checks[static_cast<size_t>(node.kind())]) {
      if (!is_exempt(node)) run(*this, node);
    }
  }
}

const Target* Context::runs_on(Vendor vendor) const {
  for (const Target& member : target().members) {
    if (member.vendor == vendor) return &member;
  }
  return targets(vendor) ? &target() : nullptr;
}

bool Context::mentions(std::string_view text) const { return tree_.source().contains(text); }

std::string_view Context::usual_name(std::string_view name) {
  if (name.empty()) return name;
  const auto [entry, fresh] = usual_names_.try_emplace(name, name);
  std::string& usual = entry->second;
  if (!fresh) return usual;
  if (const size_t at = name.find(project_.support_module()); at != std::string_view::npos) {
    if ((at == 0 || name[at - 1] == '.') && is_under(name.substr(at), project_.support_module())) {
      return usual.replace(0, at + project_.support_module().size(), "<support>");
    }
  }
  static const Table& aliases = table("torch/aliases");
  for (size_t end = usual.size(); end != std::string::npos && end > 0; end = usual.find_last_of(".(", end - 1)) {
    if (const Row* alias = aliases.find(std::string_view(usual).substr(0, end))) {
      return usual.replace(0, end, (*alias)["usual"]);
    }
  }
  return usual;
}

bool Context::is_own(std::string_view name) const {
  if (name.starts_with("<here>")) return true;
  if (name.empty()) return false;
  // No more than the first two parts of a name decide.
  const std::string_view start = name.substr(0, name.find('.', name.find('.') + 1));
  const auto known = own_names_.find(start);
  return (known != own_names_.end() ? known : own_names_.emplace(start, is_own_module(name)).first)->second;
}

bool Context::is_own_module(std::string_view name) const {
  if (!project_.modules.owns(path_, name)) return false;
  // A package's ops/triton/ or integrations/deepspeed.py does not hide the library of that name.
  const auto root = project_.modules.root_for(path_, name);
  const bool inside_package = root && !root->empty() && project_.modules.is_package(*root);
  return !inside_package || (!is_listed_cuda_api(top_of(name)) && table("libraries").find(top_of(name)) == nullptr);
}

bool Context::ask(std::vector<Slot> slots, Bits bits, std::vector<Slot> unless) {
  if (slots.empty()) return false;
  Question& question = questions_.emplace_back(Question{std::move(slots), bits, false, std::move(unless)});
  question.answer = question.ask(*graph_);
  return question.answer;
}

bool Context::may_be(Node expression, Bits bits) {
  Origins origins = values_.origins(expression);
  return (origins.bits & bits) != 0 || ask(std::move(origins.slots), bits);
}

bool Context::slot_has(Slot slot, Bits bits) { return ask({slot}, bits); }

void Context::note(std::string_view fact, std::string_view about) { values_.seed(slot_named(fact, about), kUnknown); }

bool Context::noted(std::string_view fact, std::string_view about) { return ask({slot_named(fact, about)}, kUnknown); }

bool Context::noted_unless(const std::vector<std::string_view>& facts, const std::vector<std::string_view>& unless,
                           std::string_view about) {
  const auto slots = std::views::transform([&](std::string_view fact) { return slot_named(fact, about); }) |
                     std::ranges::to<std::vector>();
  return ask(facts | slots, kUnknown, unless | slots);
}

void Context::report(const Rule& rule, Level level, Node at, std::string message, std::string remedy,
                     std::string cause) {
  if (recorder_.ignores(rule, at.begin())) return;
  recorder_.report(rule, level, at.begin(), std::move(message), std::move(remedy), std::move(cause));
  watch_last_finding(*this, at);
}

}  // namespace offramp
