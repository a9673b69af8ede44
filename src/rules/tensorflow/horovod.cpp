#include <format>

#include "rules/engine/imports.h"
#include "rules/tensorflow/file.h"
#include "util/text.h"

namespace offramp {
namespace {

const Rule kHorovod({
    .id = "tf-horovod",
    .title = "Horovod with TensorFlow",
    .reason = "Horovod cannot reach an NPU. The port imports its support module under the same name, with each "
              "function that the script uses rebuilt on HCCL.",
    .example = "import horovod.tensorflow as hvd\n\nhvd.init()\n",
    .source = "tf-adapter,horovod",
});

constexpr std::array<std::string_view, 3> kHorovodModules = {"horovod.tensorflow.keras", "horovod.tensorflow",
                                                             "horovod.keras"};

// What follows one of Horovod's TensorFlow modules in `name`: "callbacks.X", or empty for the module itself.
std::optional<std::string_view> horovod_member(std::string_view name) {
  for (const std::string_view module : kHorovodModules) {
    if (is_under(name, module)) return name.substr(std::min(name.size(), module.size() + 1));
  }
  return {};
}

// data/tensorflow/horovod.tsv
bool is_rebuilt(const TensorFlowFile& file, std::string_view member) {
  static const Table& names = table("tensorflow/horovod");
  const Row* row = names.find(member.substr(0, member.find('(')));
  return row != nullptr && (file.uses_sessions() || (*row)["needs"].empty());
}

void report_not_rebuilt(TensorFlowFile& file, Node at, std::string_view name) {
  // Horovod's own launcher is usually one of two ways to start the script.
  const Node branch = at.enclosing(Kind::If);
  const bool optional = name == "horovod.run" && branch && !is_main_guard(branch);
  file.context.report(kHorovod, optional ? Level::Review : Level::Manual, at,
                      std::format("{} has no counterpart on Ascend", name),
                      name == "horovod.run" ? "Start the script with `offramp launch`, and call the function directly."
                                            : "Remove it, or build it from allreduce, allgather and broadcast.");
}

void want_members(TensorFlowFile& file, Fix& fix) {
  for (const Node node : file.context.root().walk()) {
    const auto member = ends_name(node) ? horovod_member(file.api(node)) : std::nullopt;
    if (member && is_rebuilt(file, *member)) fix.support_source(top_of(*member));
  }
}

void check_horovod_import(TensorFlowFile& file, Node statement) {
  if (!statement.text().contains("horovod") || file.context.mentions("horovod.torch")) return;
  Fix fix = file.fix(statement);
  std::vector<std::string> lines;
  bool ours = false;
  for (const Node item : statement.children()) {
    if (item.is(Kind::Wildcard)) return report_not_rebuilt(file, statement, "a star import of Horovod");
    if (item.field() != Field::Name) continue;
    const ImportedName imported = imported_name(item);
    const auto member = horovod_member(imported.loaded);
    const std::string_view bound = imported.bound.text();
    if (top_of(imported.loaded) != "horovod") {
      lines.push_back(std::format("import {}", item.text()));
    } else if (imported.loaded == "horovod" || (member && member->empty() && imported.meaning == imported.loaded)) {
      lines.push_back(import_statement(fix.support_source("init"), bound));
    } else if (member && imported.meaning == imported.loaded && is_rebuilt(file, *member)) {
      const std::string_view leaf = leaf_of(*member);
      lines.push_back(std::format("from {} import {}{}", fix.support_source(leaf), leaf,
                                  leaf == bound ? "" : std::format(" as {}", bound)));
    } else {
      return report_not_rebuilt(file, item, member && member->empty() ? "an import without `as`" : imported.loaded);
    }
    ours |= top_of(imported.loaded) == "horovod";
  }
  if (!ours) return;
  want_members(file, fix);
  fix.replace(statement, join(lines, "; "));
  fix.commit(kHorovod, "Horovod cannot reach an NPU");
}

void check_horovod_name(TensorFlowFile& file, Node node) {
  const std::string_view name = ends_name(node) ? file.api(node) : "";
  if (top_of(name) != "horovod" || is_under(name, "horovod.torch") || name.contains("(")) return;
  const auto member = horovod_member(name);
  if (!member || (!member->empty() && !is_rebuilt(file, *member))) return report_not_rebuilt(file, node, name);
  const Node call = call_of(node), passes = keyword_value(call, "backward_passes_per_step");
  const Node operation = keyword_value(call, "op");
  const bool optimizer = *member == "DistributedOptimizer";
  Node refused = passes.text() == "1" ? node.missing() : passes;
  if (*member == "Adasum") refused = node;
  if (optimizer && last_name(operation) == "Sum") refused = operation;
  if (!refused) return;
  const bool certain =
      !refused.enclosing(Kind::Conditional, Kind::If) && (refused != passes || passes.is(Kind::Integer));
  file.context.report(kHorovod, certain ? Level::Manual : Level::Review, refused,
                      "the port averages the gradients at every step, and raises if it is asked for anything else",
                      "Use hvd.Average, with one backward pass per step.");
}

const TensorFlowSurvey kHorovodSurvey({Kind::Call}, [](TensorFlowFile& file, Node call) {
  const std::string_view name = file.called(call);
  const bool by_hand = name.contains("npu_device.distribute.");
  if (horovod_member(name) || name == "<support>.init" || by_hand) file.context.note(kHasHorovod);
});
const TensorFlowCheck kHorovodImportCheck({Kind::Import, Kind::ImportFrom}, check_horovod_import);
const TensorFlowCheck kHorovodNameCheck({Kind::Attribute, Kind::Identifier}, check_horovod_name);

}  // namespace
}  // namespace offramp
