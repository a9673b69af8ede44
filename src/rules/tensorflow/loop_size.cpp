
#include <algorithm>
#include <format>

#include "rules/tensorflow/training.h"
#include "util/text.h"

namespace offramp {
namespace {

const Rule kLoopSize({
    .id = "tf-loop-size",
    .title = "A loop over batches inside a tf.function",
    .reason = "The NPU runs such a loop for as many steps as set_npu_loop_size last said, whatever its range is.",
    .example = "import tensorflow as tf\n\n\n@tf.function\ndef loop(batches, steps):\n    for _ in tf.range(steps):\n"
               "        step(next(batches))\n\n\nloop(batches, 100)\n",
    .source = "tf-adapter",
});

constexpr const char* kLoopMessage = "the NPU must be told how many batches this loop takes";
constexpr const char* kLoopRemedy = "Call npu_device.set_npu_loop_size with that number before each run of it.";

bool is_traced(TensorFlowFile& file, Node function) {
  return static_cast<bool>(with_decorators(function).children().find(
      [&](Node node) { return node.is(Kind::Decorator) && file.api(node.first()).starts_with("tf.function"); }));
}

// Every use of the function, if all are calls from outside any tf.function; otherwise none.
std::vector<Node> plain_calls(TensorFlowFile& file, Node function) {
  std::vector<Node> calls;
  for (const Node node : file.context.root().walk()) {
    if (!ends_name(node) || last_name(node) != function[Field::Name].text()) continue;
    const bool plain = call_of(node) && !is_traced(file, node.enclosing(Kind::Function));
    if (!plain || file.context.names().definition(node) != function) return {};
    calls.push_back(call_of(node));
  }
  return calls;
}

bool sets_loop_size(Node code) { return code.text().contains("set_npu_loop_size"); }

// Returns false if the number of steps cannot be had where `call` is.
bool set_before(TensorFlowFile& file, Node function, Node steps, Node call, Fix& fix) {
  const Scopes& scopes = file.context.scopes();
  const auto bindings = steps.is(Kind::Identifier) ? scopes.reaching(steps) : std::vector<const Binding*>();
  if (bindings.size() == 1 && bindings[0]->how == Binding::Parameter && function.contains(bindings[0]->name)) {
    const Node given = argument_for(function, call, bindings[0]->name);
    if (given) fix.pass_through(given, fix.support("set_npu_loop_size"));
    return static_cast<bool>(given);
  }
  const std::string_view root = root_of(steps).text();
  const bool same_there =
      steps.is(Kind::Identifier, Kind::Attribute) && scopes.owner(steps, root) == scopes.owner(call, root);
  if ((!steps.is(Kind::Integer) && !same_there) || !statement_of(call).is(Kind::ExpressionStatement, Kind::Return))
    return false;
  fix.insert_before(statement_of(call), std::format("{}({})", fix.support("set_npu_loop_size"), steps.text()));
  return true;
}

void check_traced_loop(TensorFlowFile& file, Node loop) {
  const Node range = loop[Field::Right], function = loop.enclosing(Kind::Function);
  if (file.uses_sessions() || file.called(range) != "tf.range" ||
      !reaches_call(file, loop[Field::Body], {"next", "get_next"}))
    return;
  const std::vector<Node> calls = is_traced(file, function) ? plain_calls(file, function) : std::vector<Node>();
  const auto is_served = [](Node call) {
    return sets_loop_size(call) || sets_loop_size(statement_of(call).previous());
  };
  const bool by_hand = file.context.mentions("npu.set_npu_loop_size") || file.context.mentions("NPU_LOOP_SIZE");
  if (by_hand || (!calls.empty() && std::ranges::all_of(calls, is_served))) return;
  Fix fix = file.fix(range);
  const bool done = !calls.empty() && positional_count(range) == 1 && std::ranges::all_of(calls, [&](Node call) {
    return is_served(call) || set_before(file, function, argument(range, 0), call, fix);
  });
  if (done) return fix.commit(kLoopSize, kLoopMessage);
  file.context.report(kLoopSize, is_traced(file, function) ? Level::Manual : Level::Review, range, kLoopMessage,
                      kLoopRemedy);
}

void check_library_loop(TensorFlowFile& file, Node call) {
  if (file.uses_sessions()) return;
  const Node per_execution =
      callee_name(call) == "compile" ? keyword_value(call, "steps_per_execution") : call.missing();
  if (per_execution && per_execution.text() != "1" && !file.context.mentions("set_npu_loop_size")) {
    file.context.report(kLoopSize, per_execution.is(Kind::Integer) ? Level::Manual : Level::Review, per_execution,
                        "Keras then loops inside a tf.function, and the NPU must be told for how many batches",
                        "Remove it, or call npu_device.set_npu_loop_size with a number that divides every epoch.");
  }
  if (!one_of(file.called(call), {"orbit.Controller", "orbit.controller.Controller"})) return;
  // Whatever both trains and evaluates is served by the first of these.
  const Node trainer = keyword_value(call, "trainer");
  const Node runner = trainer ? trainer : keyword_value(call, "evaluator");
  if (file.is_ported(runner)) return;
  if (!runner)
    return file.context.report(kLoopSize, Level::Manual, call, kLoopMessage,
                               "Pass `trainer` by keyword, and port again.");
  Fix fix = file.fix(runner);
  fix.pass_through(runner, fix.support("with_loop_size"));
  fix.commit(kLoopSize, "Orbit loops inside a tf.function, and the NPU must be told for how many batches");
}

const TensorFlowCheck kTracedLoopCheck({Kind::For}, check_traced_loop);
const TensorFlowCheck kLibraryLoopCheck({Kind::Call}, check_library_loop);

}  // namespace
}  // namespace offramp
