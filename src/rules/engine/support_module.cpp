#include "rules/engine/support_module.h"

#include <algorithm>
#include <format>
#include <ranges>
#include <utility>

#include "source/modules.h"
#include "source/scopes.h"
#include "source/shapes.h"
#include "util/embedded.h"
#include "util/text.h"

namespace offramp {
namespace {

std::string_view part_source(std::string_view part) { return embedded(std::format("src/rules/support/{}.py", part)); }

bool defines(std::string_view source, std::string_view name) {
  return source.contains(std::format("\ndef {}(", name)) || source.contains(std::format("\nclass {}", name)) ||
         source.contains(std::format("\n{} =", name));
}

// Of `parts`, in their order, the first and those that define a wanted name or that these import. Parsing the others
// would take longer than a small port.
std::string needed_sources(const std::vector<std::string>& parts, const std::map<std::string, std::string>& wanted) {
  std::set<std::string_view> needed = {parts.front()};
  for (size_t known = 0; std::exchange(known, needed.size()) != needed.size();) {
    for (const std::string& part : parts) {
      const std::string import = std::format("\nfrom .{} ", split(part, '/').back());
      if (std::ranges::any_of(wanted, [&](const auto& name) { return defines(part_source(part), name.first); }) ||
          std::ranges::any_of(needed, [&](std::string_view user) { return part_source(user).contains(import); })) {
        needed.insert(part);
      }
    }
  }
  std::string text;
  for (const std::string& part : parts) text += needed.contains(part) ? part_source(part) : "";
  return text;
}

const std::vector<std::string> kTorchParts = {"devices",   "queries", "checkpoints", "training",
                                              "attention", "apex",    "ranks"};

// For `ACCELERATOR == "npu"`, or `!=`, whether it holds on `device`.
std::optional<bool> settled_test(Node test, std::string_view device) {
  if (!test.is(Kind::Comparison) || test.first().text() != "ACCELERATOR" || !plain_string(test.last())) return {};
  return (plain_string(test.last()) == device) == (operator_of(test) == "==");
}

// The edit that settles one branch, or the first half of an `and`.
std::optional<Edit> settle_branch(Node node, std::string_view device, const Lines& lines) {
  if (!node.is(Kind::If, Kind::Conditional, Kind::Boolean)) return {};
  const Node test = node.is(Kind::Conditional) ? node.child(1) : node.first();
  const auto holds = settled_test(test, device);
  if (!holds) return {};
  if (!node.is(Kind::If)) {
    const Node kept = *holds == node.is(Kind::Conditional) ? node.first() : node.last();
    return Edit{node.begin(), node.end(), std::string(kept.text())};
  }
  const auto last_line = [&](Node block) { return lines.line(block.last().end()); };
  const Node body = node[Field::Consequence];
  std::string kept;
  for (int line = lines.line(node.begin()) + 1; *holds && line <= last_line(body); ++line) {
    kept.append(lines.text(line).substr(std::min<size_t>(4, lines.text(line).size()))).append("\n");
  }
  const bool leaves = *holds && body.last().is(Kind::Return);
  if (leaves && body.last().text() == "return") kept.erase(kept.rfind('\n', kept.size() - 2) + 1);
  return Edit{lines.start(lines.line(node.begin())), lines.past(last_line(leaves ? node.parent() : body)), kept};
}

// Leaves only the code that runs on `device`.
std::string prune(const std::string& text, std::string_view device) {
  const Tree tree(text);
  const Lines lines(text);
  std::vector<Edit> edits;
  for (const Node node : tree.root().walk()) {
    if (!edits.empty() && node.begin() < edits.back().end) continue;
    if (auto edit = settle_branch(node, device, lines)) edits.push_back(std::move(*edit));
  }
  return edits.empty() ? text : prune(apply_edits(text, edits), device);
}

// Writes out the constants, which a port to one vendor has no use for.
std::string specialise(const std::string& text, const Target& target) {
  const std::map<std::string_view, std::string> constants = {{"ACCELERATOR", std::format("\"{}\"", target.device())},
                                                             {"DEVICE", std::format("\"{}\"", target.device())},
                                                             {"BACKEND", std::format("\"{}\"", target.backend())},
                                                             {"accelerator", std::format("torch.{}", target.device())}};
  const Tree tree(prune(text, target.device()));
  std::vector<Edit> edits;
  for (const Node node : tree.root().walk()) {
    const auto constant =
        node.is(Kind::Identifier) && is_reference(node) ? constants.find(node.text()) : constants.end();
    if (constant == constants.end()) continue;
    if (node.parent().is(Kind::Interpolation)) {
      edits.push_back({node.parent().begin(), node.parent().end(), replace_all(constant->second, "\"", "")});
    } else {
      edits.push_back({node.begin(), node.end(), constant->second});
    }
  }
  return apply_edits(tree.source(), edits);
}

// A top-level statement's text, with the comment lines that open it.
std::string with_comments(Node statement, const Lines& lines) {
  int line = lines.line(statement.begin());
  while (line > 1 && lines.text(line - 1).starts_with('#')) --line;
  const uint32_t end = lines.past(lines.line(Node(statement.tree(), statement.past() - 1).end()));
  return std::string(
      trim(statement.tree().source().substr(lines.start(line), std::max(end, statement.end()) - lines.start(line))));
}

}  // namespace

std::string support_module_name(Stack stack, int attempt) {
  const std::string name = stack == Stack::Torch   ? "device_compat"
                           : stack == Stack::Eager ? "npu_compat"
                                                   : "npu_compat_v1";
  return attempt == 1 ? name : std::format("{}_{}", name, attempt);
}

bool is_support_module(const std::filesystem::path& path) {
  return std::ranges::any_of(std::array{Stack::Torch, Stack::Eager}, [&](Stack stack) {
    return path.filename().native().starts_with(support_module_name(stack, 1));
  });
}

SupportModule::SupportModule(const std::vector<PythonSource>& sources, const CheckOptions& options, Stack stack)
    : target_(options.target),
      stack_(stack),
      compat_(options.tensorflow == TensorFlowChoice::Compat || options.tensorflow == TensorFlowChoice::Two) {
  for (int attempt = 1; name_.empty(); ++attempt) {
    name_ = support_module_name(stack, attempt);
    earlier_.clear();
    for (const PythonSource& source : sources) {
      if (module_leaf(source.path) != name_ || source.notebook) continue;
      std::string text = source.read();
      if (!text.contains(heading())) {
        name_.clear();
        break;
      }
      earlier_[source.path] = std::move(text);
    }
  }
}

std::string SupportModule::whole(const CheckOptions& options) {
  SupportModule module({}, options, Stack::Torch);
  // A running process is never converted to several ranks.
  const Tree tree(
      join(kTorchParts | std::views::take(kTorchParts.size() - 1) | std::views::transform(part_source), ""));
  for (const Node statement : tree.root().children()) {
    const Node definition = without_decorators(statement);
    const Node name = statement.first().is(Kind::Assignment) ? statement.first().first() : definition[Field::Name];
    if (name.is(Kind::Identifier) && !name.text().starts_with('_') &&
        !one_of(name.text(), {"ACCELERATOR", "DEVICE", "BACKEND", "ACCELERATOR_BACKEND", "accelerator"}))
      module.names_[std::string(name.text())];
  }
  return module.render("");
}

std::string SupportModule::heading() const {
  return std::format("What this project needs to run on {}. Added by `offramp port`; yours to edit.", target_.title());
}

void SupportModule::add(const std::string& folder, const std::map<std::string, std::string>& names) {
  folders_.insert(folder);
  names_.insert(names.begin(), names.end());
}

std::map<std::string, std::string> SupportModule::files() const {
  std::map<std::string, std::string> written, rendered;
  for (const std::string& folder : folders_) {
    const std::string path = path_in(folder, name_ + ".py");
    const auto earlier = earlier_.find(path);
    const std::string before = earlier == earlier_.end() ? "" : earlier->second;
    if (!rendered.contains(before)) rendered[before] = render(before);
    if (rendered[before] != before) written[path] = rendered[before];
  }
  return written;
}

// The parts, in the order in which their definitions are written out.
std::string SupportModule::source_text() const {
  if (stack_ == Stack::Torch) {
    const std::string text = needed_sources(kTorchParts, names_);
    return target_.vendor == Vendor::Portable ? text : specialise(text, target_);
  }
  const std::string text = needed_sources({stack_ == Stack::Eager ? "tensorflow/eager" : "tensorflow/graph",
                                           "tensorflow/ranks", "tensorflow/strategy", "tensorflow/horovod"},
                                          names_);
  return compat_ ? replace_all(text, "from npu_bridge", "from npu_device.compat.v1") : text;
}

std::string SupportModule::render(std::string text) const {
  const bool portable = target_.vendor == Vendor::Portable;
  const Tree existing(text);
  if (existing.error()) return text;
  const Scopes defined(existing);
  const auto lacks = [&](std::string_view name) { return defined.bindings(existing.root(), name).empty(); };

  std::string source = source_text();
  std::vector<std::string_view> wanted;
  for (const auto& [name, selection] : names_) {
    wanted.push_back(name);
    source += "\n" + selection;
  }
  source += "\nimport contextlib\n";                 // for the selections
  if (portable) wanted.emplace_back("accelerator");  // which loads the vendor's package
  const Tree tree(source);
  const Scopes scopes(tree);
  const Lines lines(source);

  std::set<uint32_t> statements;
  std::set<std::string> imports;
  while (!wanted.empty()) {
    const std::string_view name = wanted.back();
    wanted.pop_back();
    if (!lacks(name)) continue;
    for (const Binding& binding : scopes.bindings(tree.root(), name)) {
      Node statement = binding.name;
      while (statement.parent() != tree.root()) statement = statement.parent();
      if (statement.is(Kind::Import, Kind::ImportFrom)) {
        // The parts import from each other, but are written out as one file.
        if (!statement[Field::ModuleName].is(Kind::RelativeImport)) imports.emplace(statement.text());
      } else if (statements.insert(statement.index()).second) {
        for (const Node node : statement.walk()) {
          const bool global =
              node.is(Kind::Identifier) && is_reference(node) && scopes.owner(node, node.text()) == tree.root();
          if (global) wanted.push_back(node.text());
        }
      }
    }
  }

  std::vector<std::string> standard;
  std::vector<std::string> libraries;
  for (const std::string& line : imports) {
    const bool is_library = line.contains("torch") || line.contains("tensorflow") || line.contains("npu_");
    (is_library ? libraries : standard).push_back(line);
  }
  std::stable_partition(standard.begin(), standard.end(),
                        [](const std::string& line) { return line.starts_with("import"); });
  std::stable_partition(libraries.begin(), libraries.end(),
                        [](const std::string& line) { return line == "import torch"; });
  if (text.empty()) {
    text = std::format("\"\"\"{}\"\"\"\n\nfrom __future__ import annotations\n", heading());
    const std::string vendor_import((*target_.facts)["import"]);
    if (stack_ == Stack::Torch && !portable && !imports.contains(vendor_import))
      libraries.push_back(vendor_import + "  # noqa: F401");
  }
  for (const auto& group : {standard, libraries}) {
    if (!group.empty()) text += std::format("\n{}\n", join(group, "\n"));
  }
  bool after_line = false;
  for (const uint32_t index : statements) {
    const std::string piece = with_comments(Node(tree, index), lines);
    const bool one_line = Node(tree, index).is(Kind::ExpressionStatement);
    text += std::format("{}{}\n", after_line && one_line ? "" : "\n\n", piece);
    after_line = one_line;
  }
  return text;
}

}  // namespace offramp
