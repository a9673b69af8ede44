#include "rules/tensorflow/file.h"

#include <algorithm>
#include <format>

#include "rules/engine/layout.h"
#include "util/text.h"

namespace offramp {
namespace {

const Rule kTensorFlowTarget({
    .id = "tf-target",
    .title = "TensorFlow code, for a target without TensorFlow",
    .reason = "Intel ended TensorFlow support in release 1.14 of its Gaudi software.",
    .example = "import tensorflow as tf\n\nmodel = tf.keras.Sequential()\n",
    .source = "gaudi-docs",
});

// Noted of a module. These pass to the modules that import it,
constexpr std::string_view kComputes = "tf computes", kShowsSessions = "tf sessions", kShowsEager = "tf eager";
// and these to the modules that it imports.
constexpr std::string_view kServesSessions = "tf serves sessions", kServesEager = "tf serves eager";
// Noted of a path, and passed to no other.
constexpr std::string_view kOwnSessions = "tf own sessions", kOwnEager = "tf own eager";

using TensorFlowRuns = std::array<std::vector<TensorFlowCheck::Run>, static_cast<size_t>(Kind::Count)>;

TensorFlowRuns& tensorflow_checks() {
  static TensorFlowRuns runs;
  return runs;
}

TensorFlowRuns& tensorflow_surveys() {
  static TensorFlowRuns runs;
  return runs;
}

bool imports_tensorflow(Context& context) {
  return context.once([&] {
    const auto is_it = [&](std::string_view name) {
      const bool of_horovod = is_under(name, "horovod.tensorflow") || is_under(name, "horovod.keras");
      return of_horovod || (one_of(top_of(name), {"tensorflow", "keras", "tf_keras"}) && !context.is_own(name));
    };
    const auto& stars = context.scopes().star_imports();
    const auto& imports = context.scopes().imports();
    return std::ranges::any_of(stars, is_it) || std::ranges::any_of(imports, [&](const Binding& binding) {
             return is_it(context.names().meaning(binding));
           });
  });
}

// Logging, flags and reading files are also used by code that trains with something else.
bool is_model_code(std::string_view name) {
  if (one_of(top_of(name), {"keras", "tf_keras", "horovod"})) return true;
  if (!name.starts_with("tf.") || name.starts_with("tf.train.Feature") || name.ends_with("List")) return false;
  return !one_of(name, {"tf.train.Example", "tf.train.list_variables", "tf.train.load_variable"}) &&
         !one_of(top_of(name.substr(3)),
                 {"io", "gfile", "summary", "Summary", "config", "logging", "get_logger", "flags", "app", "test",
                  "errors", "version", "__version__", "python_io", "core"});
}

struct Evidence {
  Node computes;
  bool runs_sessions = false, old_names = false, eager = false;

  [[nodiscard]] bool sessions() const { return runs_sessions || (old_names && !eager); }
};

Evidence evidence_in(TensorFlowFile& file) {
  Evidence found{.computes = file.context.root().missing()};
  for (const Node node : file.context.root().walk()) {
    if (!node.is(Kind::Attribute, Kind::Identifier) || !ends_name(node)) continue;
    const std::string_view name = file.api(node);
    if (name.empty() || !is_model_code(name) || name.contains("(")) continue;
    if (!found.computes) found.computes = node;
    const Row* row = listed_api(name);
    if (row == nullptr) continue;
    const bool spelled_out = node.text().contains("compat"), session = (*row)["shows"] == "sessions";
    found.runs_sessions |= (*row)["shows"] == "graphs" || (session && !spelled_out);
    found.eager |= (*row)["shows"] == "eager" && !file.through_compat_v1(node);
    // `tf.compat.v1.name` is common in TensorFlow 2 code, but importing that module as `tf` is not.
    const bool old = (*row)["v2"].empty() || file.through_compat_v1(node);
    found.old_names |= session || (old && !spelled_out);
  }
  return found;
}

Stack choose_stack(Context& context) {
  if (context.project().options.tensorflow == TensorFlowChoice::One) return Stack::Graph;
  const bool compat = context.project().options.tensorflow == TensorFlowChoice::Compat;
  if (context.noted(kOwnSessions, context.path())) return Stack::Graph;
  if (context.noted(kOwnEager, context.path())) return Stack::Eager;
  const std::string_view self = module_leaf(context.path());
  if (compat) return context.noted_unless({kShowsEager, kServesEager}, {}, self) ? Stack::Eager : Stack::Graph;
  std::vector<std::string_view> sessions = {kServesSessions};
  if (may_be_started(context)) sessions.push_back(kShowsSessions);
  return context.noted_unless(sessions, {kShowsEager, kServesEager}, self) ? Stack::Graph : Stack::Eager;
}

void run_all(const TensorFlowRuns& runs, TensorFlowFile& file) {
  for (const Node node : file.context.root().walk()) {
    if (file.context.is_exempt(node.parent())) file.context.exempt(node);
    for (const TensorFlowCheck::Run run : runs[static_cast<size_t>(node.kind())]) {
      if (!file.context.is_exempt(node)) run(file, node);
    }
  }
}

void survey_tensorflow(Context& context, Node) {
  const std::string_view self = module_leaf(context.path());
  for (const Binding& binding : context.scopes().imports()) {
    const std::string_view name = context.names().meaning(binding);
    if (!context.is_own(name)) continue;
    for (const std::string_view module : {leaf_of(name), leaf_of(owner_of(name))}) {
      if (module.empty() || !context.project().modules.has_module(module)) continue;
      for (const std::string_view fact : {kComputes, kShowsSessions, kShowsEager}) {
        context.values().flow(slot_named(fact, module), slot_named(fact, self));
      }
      for (const std::string_view fact : {kServesSessions, kServesEager}) {
        context.values().flow(slot_named(fact, self), slot_named(fact, module));
      }
    }
  }
  if (!imports_tensorflow(context)) return;
  TensorFlowFile file(context);
  const Evidence found = evidence_in(file);
  if (found.computes && !imports_torch_itself(context)) context.note(kComputes, self);
  if (found.sessions() || found.eager) {
    context.note(found.sessions() ? kOwnSessions : kOwnEager, context.path());
    context.note(found.sessions() ? kShowsSessions : kShowsEager, self);
    if (may_be_started(context)) context.note(found.sessions() ? kServesSessions : kServesEager, self);
  }
  run_all(tensorflow_surveys(), file);
}

void check_tensorflow(Context& context, Node root) {
  if (imports_torch_itself(context)) context.count("torch_files");
  const bool direct = imports_tensorflow(context);
  if (!direct && !(may_be_started(context) && module_computes(context, module_leaf(context.path())))) return;
  TensorFlowFile file(context);
  if (!context.targets(Vendor::Ascend)) {
    const Node computes = direct ? evidence_in(file).computes : root.missing();
    if (!computes) return;
    return context.report(kTensorFlowTarget, Level::Manual, computes,
                          "this file uses TensorFlow, and Intel ended support for TensorFlow on Gaudi in 1.14",
                          "Port it with `--to ascend`, or move the model to PyTorch.");
  }
  file.stack = choose_stack(context);
  start_entry_script(file);
  run_all(tensorflow_checks(), file);
}

const Survey kTensorFlowSurvey({Kind::Module}, survey_tensorflow);
const Check kTensorFlowCheck({Kind::Module}, check_tensorflow);

}  // namespace

TensorFlowCheck::TensorFlowCheck(std::initializer_list<Kind> kinds, Run run) {
  for (const Kind kind : kinds) tensorflow_checks()[static_cast<size_t>(kind)].push_back(run);
}

TensorFlowSurvey::TensorFlowSurvey(std::initializer_list<Kind> kinds, TensorFlowCheck::Run run) {
  for (const Kind kind : kinds) tensorflow_surveys()[static_cast<size_t>(kind)].push_back(run);
}

std::string_view TensorFlowFile::api(Node node) {
  auto& known = apis_[node.index()];
  if (!known) known = usual_name(context.names().resolve(node));
  return *known;
}

std::string_view TensorFlowFile::usual_name(std::string_view name) {
  if (name.empty()) return name;
  for (const std::string_view top : {"tensorflow.compat.v1", "tensorflow.compat.v2", "tensorflow"}) {
    if (!is_under(name, top)) continue;
    const std::string_view rest = name.substr(top.size());
    return context.keep("tf" + std::string(rest.starts_with(".compat.v1.") ? rest.substr(10) : rest));
  }
  for (const Stack of : {Stack::Eager, Stack::Graph}) {
    const std::string& module = context.project().support_module(of);
    const size_t at = name.find(module);
    if (at != std::string_view::npos && is_under(name.substr(at), module)) {
      return context.keep("<support>" + std::string(name.substr(at + module.size())));
    }
  }
  return name;
}

bool TensorFlowFile::through_compat_v1(Node node) {
  return context.names().resolve(node).starts_with("tensorflow.compat.v1");
}

bool TensorFlowFile::is_ported(Node node) {
  node = unwrap(node);
  return node.is(Kind::Call) && (one_of(top_of(called(node)), {"<support>", "npu_device", "npu_bridge"}) ||
                                 (called(node).empty() && callee_name(node).starts_with("npu_")));
}

bool TensorFlowFile::on_bridge() const {
  const TensorFlowChoice choice = context.project().options.tensorflow;
  return uses_sessions() && (choice == TensorFlowChoice::Detect || choice == TensorFlowChoice::One);
}

bool TensorFlowFile::to_be_distributed() {
  return context.project().options.distributed && !context.noted(kHasStrategy) && !context.noted(kHasHorovod);
}

std::string TensorFlowFile::npu_init(Fix& edits, std::string_view name) const {
  return std::format("{}.{}", edits.module(on_bridge() ? "npu_bridge.npu_init" : "npu_device.compat.v1.npu_init"),
                     name);
}

bool may_be_started(Context& context) {
  return context.once([&] {
    const std::string_view leaf = module_leaf(context.path());
    if (leaf.starts_with("test_") || leaf.ends_with("_test")) return false;
    const bool in_package = context.project().modules.is_package(folder_of(context.path())) && leaf != "__main__";
    return !in_package || context.is_notebook() || has_main_guard(context) || works_on_import(context);
  }) || context.path() == context.project().options.main_script;
}

bool module_computes(Context& context, std::string_view leaf) { return context.noted(kComputes, leaf); }

bool ends_name(Node node) {
  const bool is_name = node.is(Kind::Attribute) || (node.is(Kind::Identifier) && is_reference(node));
  return is_name && !(node.parent().is(Kind::Attribute) && node.field() == Field::Object);
}

const Row* listed_api(std::string_view name) {
  if (!name.starts_with("tf.")) return nullptr;
  static const Table& apis = table("tensorflow/api");
  for (name.remove_prefix(3); !name.empty(); name = owner_of(name)) {
    if (const Row* row = apis.find(name)) return row;
  }
  return nullptr;
}

}  // namespace offramp
