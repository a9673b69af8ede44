
#include <algorithm>
#include <format>

#include "rules/engine/imports.h"
#include "rules/engine/layout.h"
#include "rules/tensorflow/file.h"
#include "util/text.h"

namespace offramp {
namespace {

const Rule kTensorFlowStartUp({
    .id = "tf-start-up",
    .title = "A TensorFlow script that never starts the NPU",
    .reason = "It trains on the CPU without a word. Opening the NPU replaces TensorFlow's context, so it must come "
              "before any import that may create a tensor.",
    .example = "import tensorflow as tf\n\nprint(tf.matmul(tf.eye(2), tf.eye(2)))\n",
    .source = "tf-adapter",
});

constexpr std::string_view kCompilesKeras = "tf keras compile", kOwnKerasSession = "tf keras session";

bool is_tensorflow_entry(Context& context) {
  const std::string& chosen = context.project().options.main_script;
  return chosen.empty() ? may_be_started(context) && is_entry_script(context) : chosen == context.path();
}

bool calls_any(TensorFlowFile& file, std::initializer_list<std::string_view> names) {
  return static_cast<bool>(file.context.root().walk().find([&](Node node) {
    return node.is(Kind::Call) && one_of(callee_name(node), names) && !file.called(node).empty();
  }));
}

Node top_statement(Node node) {
  while (!node.parent().is(Kind::Module)) node = node.parent();
  return node;
}

// The start of the run of imports that first loads TensorFlow. What the script sets up before that stays before.
Node first_loading_statement(Context& context) {
  const auto loads = [&](std::string_view name) {
    if (one_of(top_of(name), {"tensorflow", "keras", "tf_keras", "horovod"}) || name.starts_with("tensorflow_"))
      return true;
    return context.is_own(name) &&
           (module_computes(context, leaf_of(name)) || module_computes(context, leaf_of(owner_of(name))));
  };
  const Node item = context.root().walk().find([&](Node node) {
    if (!node.parent().is(Kind::Import, Kind::ImportFrom)) return false;
    return loads(node.field() == Field::Name ? imported_name(node).loaded : dotted_text(node));
  });
  Node statement = item ? top_statement(item) : first_statement(context.root());
  while (statement.previous().is(Kind::Import, Kind::ImportFrom)) statement = statement.previous();
  return statement;
}

void open_device(TensorFlowFile& file, std::string_view start) {
  Context& context = file.context;
  const Node first = first_loading_statement(context);
  const auto opened = context.root().walk().find([&](Node node) {
    return node.is(Kind::Call) && one_of(file.called(node), {"npu_device.open", "npu_device.compat.enable_v1"});
  });
  if (opened) return;
  const bool taken = !context.scopes().bindings(context.root(), "npu").empty();
  const std::string_view alias = taken ? "npu_device" : "npu";
  Fix fix = file.fix(first);
  fix.insert_before(first, std::format("{}\n{}.{}", import_statement("npu_device", alias), alias, start));
  fix.commit(kTensorFlowStartUp, "without the NPU opened first, this script trains on the CPU");
}

// The first statement of the main guard, or else the first at the top that calls into Keras or the project.
Node first_keras_work(TensorFlowFile& file, bool guard_will_do) {
  const Node root = file.context.root();
  return root.children().find([&](Node statement) {
    if (is_main_guard(statement)) return guard_will_do;
    if (without_decorators(statement).is(Kind::Function, Kind::Class)) return false;
    return static_cast<bool>(statement.walk().find([&](Node node) {
      const std::string_view name = file.called(node);
      return name.starts_with("tf.keras.") || file.context.is_own(name);
    }));
  });
}

void configure_keras_session(TensorFlowFile& file) {
  Context& context = file.context;
  if (!context.noted(kCompilesKeras) || context.noted(kOwnKerasSession)) return;
  Node first = first_keras_work(file, true);
  if (!first) return;
  if (is_main_guard(first)) first = first[Field::Consequence].first();
  Fix fix = file.fix(first);
  fix.insert_before(first, std::format("npu_keras_sess = {}()", file.npu_init(fix, "set_keras_session_npu_config")));
  if (!context.is_notebook()) {
    fix.insert_after(first.parent().last(), std::format("{}(npu_keras_sess)", file.npu_init(fix, "close_session")));
  }
  fix.commit(kTensorFlowStartUp, "Keras's own session does not use the NPU");
}

void start_distribution(TensorFlowFile& file) {
  const std::string_view starter = distribution_starter(file);
  if (starter.empty() || calls_any(file, {starter})) return;
  const Node root = file.context.root();
  const Node anchor = import_anchor(file.context, root.last(), file.stack);
  Node statement = anchor ? top_statement(anchor).next() : first_loading_statement(file.context);
  if (statement.index() < first_loading_statement(file.context).index())
    statement = first_loading_statement(file.context);
  while (statement.is(Kind::Import, Kind::ImportFrom)) statement = statement.next();
  if (!statement) return;
  Fix fix = file.fix(statement);
  fix.insert_before(statement, fix.support(starter) + "()");
  fix.commit(kTensorFlowStartUp, "the ranks would each train a model of their own");
}

void survey_keras_session(TensorFlowFile& file, Node call) {
  const std::string_view name = callee_name(call);
  if (name == "compile" && receiver(call) && file.called(call) != "re.compile") file.context.note(kCompilesKeras);
  if (one_of(name, {"set_session", "set_keras_session_npu_config", "model_to_estimator"})) {
    file.context.note(kOwnKerasSession);
  }
}

const TensorFlowSurvey kKerasSessionSurvey({Kind::Call}, survey_keras_session);

}  // namespace

void start_entry_script(TensorFlowFile& file) {
  Context& context = file.context;
  if (!is_tensorflow_entry(context)) return;
  if (imports_torch_itself(context)) {
    const Node model = context.root().walk().find([&](Node node) {
      return node.is(Kind::Call) && (file.called(node).starts_with("tf.keras.") || callee_name(node) == "GradientTape");
    });
    if (!model) return;
    return context.report(kTensorFlowStartUp, Level::Review, model,
                          "this script also uses PyTorch, which gets the NPU, so TensorFlow stays on the CPU",
                          "Run the TensorFlow part in a script of its own.");
  }
  if (!module_computes(context, module_leaf(context.path()))) return;
  if (!file.uses_sessions()) {
    open_device(file, "open().as_default()");
    return start_distribution(file);
  }
  if (!file.on_bridge()) open_device(file, "compat.enable_v1()");
  configure_keras_session(file);
  if (context.mentions("npu_init")) return;
  Fix fix = file.fix(context.root().last());
  file.npu_init(fix, "");
  fix.commit(kTensorFlowStartUp, "a session that a library makes uses the NPU only once the adapter is imported");
}

}  // namespace offramp
