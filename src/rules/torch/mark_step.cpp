#include "rules/engine/fix.h"
#include "rules/torch/kinds.h"
#include "util/text.h"

namespace offramp {
namespace {

const Rule kMarkStepRule({
    .id = "mark-step",
    .title = "Gaudi's lazy mode needs the graph to be ended",
    .reason = "In lazy mode operators queue up until mark_step(). Intel asks for one after each backward pass, after "
              "each optimizer step, and once per evaluation batch.",
    .example = "import torch\n\nw = torch.ones(1, requires_grad=True)\noptimizer = torch.optim.SGD([w], lr=0.1)\n"
               "w.sum().backward()\noptimizer.step()\n",
    .source = "gaudi-docs",
});

bool is_mark(Node statement) { return callee_name(statement.first()) == "mark_step"; }

bool is_backward(Context& context, Node call) {
  if (callee_name(call) != "backward") return false;
  // An autograd Function's own `backward` is part of a pass, not one.
  if (call.enclosing(Kind::Function)[Field::Name].text() == "backward" &&
      call.enclosing(Kind::Class)[Field::Superclasses].text().contains("Function"))
    return false;
  return receiver(call) || context.called(call) == "torch.autograd.backward";
}

bool is_optimizer_step(Context& context, Node call) {
  const Node object = receiver(call);
  if (callee_name(call) != "step" || !object || callee_name(object) == "super") return false;
  const std::string name = lower(last_name(object.is(Kind::Subscript, Kind::Call) ? object.first() : object));
  if (name.contains("sched")) return false;
  return name.contains("optim") || has_word(name, "opt") || name.contains("scaler") ||
         context.may_be(object, kOptimizer | kScaler);
}

void mark_after(Context& context, Node call, const char* message) {
  const Node statement = statement_of(call);
  if (context.called(call_taking(call)) == "<support>.marked") return;
  Fix fix(context, call);
  if (statement.is(Kind::ExpressionStatement) &&
      context.scopes().scope_of(call) == context.scopes().scope_of(statement)) {
    if (is_mark(statement.next())) return;
    fix.insert_after(statement, fix.spell("habana_frameworks.torch.core.mark_step") + "()");
  } else {
    fix.pass_through(call, fix.support("marked"));
  }
  fix.commit(kMarkStepRule, message);
}

void check_training_call(Context& context, Node call) {
  if (context.target().mode != Mode::Lazy) return;
  if (is_backward(context, call)) mark_after(context, call, "the graph must end after a backward pass");
  if (is_optimizer_step(context, call)) mark_after(context, call, "the graph must end after an optimizer step");
}

bool is_forward_pass(Context& context, Node call) {
  if (!call.is(Kind::Call) || !call[Field::Arguments].first()) return false;
  const std::string name = lower(callee_name(call));
  if (one_of(name, {"model", "net", "network", "generate", "forward"}) || name.ends_with("_model") ||
      name.ends_with("_net"))
    return true;
  const bool is_loss = name.contains("loss") || name.contains("criteri");
  return !is_loss && !context.names().definition(callee(call)) && context.may_be(callee(call), kModule);
}

bool turns_gradients_off(Node node) {
  return node.text().contains("no_grad") || node.text().contains("inference_mode") ||
         node.text().contains("set_grad_enabled");
}

bool is_evaluation(Node forward, Node loop) {
  for (Node node = forward; node; node = node.parent()) {
    if (node.is(Kind::With) && turns_gradients_off(node.first())) return true;
    if (node.is(Kind::Decorated) &&
        node.children().find([](Node part) { return part.is(Kind::Decorator) && turns_gradients_off(part); }))
      return true;
  }
  const Node scope = loop.enclosing(Kind::Function, Kind::Module);
  return static_cast<bool>(scope.walk().find(
      [&](Node call) { return callee_name(call) == "eval" && receiver(call) && call.begin() < loop.begin(); }));
}

void check_evaluation_loop(Context& context, Node loop) {
  if (context.target().mode != Mode::Lazy || loop.enclosing(Kind::Function)[Field::Name].text() == "forward") return;
  const Node body = loop[Field::Body];
  if (body.walk().find([&](Node call) { return callee_name(call) == "mark_step" || is_backward(context, call); }))
    return;
  const Node forward = body.walk().find(
      [&](Node call) { return is_forward_pass(context, call) && call.enclosing(Kind::For, Kind::While) == loop; });
  if (!forward || !is_evaluation(forward, loop) || body.text().contains(".marked(")) return;
  // One mark per batch, whichever branch ran the model.
  Node statement = statement_of(forward);
  while (statement.parent() != body && !statement.parent().parent().is(Kind::With))
    statement = statement_of(statement.parent().parent());
  if (statement.is(Kind::Return)) return;
  Fix fix(context, forward);
  fix.insert_after(statement, fix.spell("habana_frameworks.torch.core.mark_step") + "()");
  fix.commit(kMarkStepRule, "the graph must end once per evaluation batch");
}

const Check kTrainingCallCheck({Kind::Call}, check_training_call);
const Check kEvaluationCheck({Kind::For, Kind::While}, check_evaluation_loop);

}  // namespace
}  // namespace offramp
