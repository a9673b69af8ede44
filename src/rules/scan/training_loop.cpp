#include "rules/scan/training_loop.h"

#include "util/text.h"

namespace offramp {
namespace {

bool is_training_call(Node node) {
  if (!node.is(Kind::Call) || !receiver(node)) return false;
  return callee_name(node) == "backward" ||
         (callee_name(node) == "step" && lower(last_name(receiver(node))).contains("opt"));
}

// Returns whether `node` trains.
bool gather_step(Node node, bool always, std::vector<Node>& step) {
  if (node.is(Kind::For, Kind::While, Kind::Function, Kind::Class, Kind::Lambda, Kind::Except)) return false;
  if (always) step.push_back(node);
  bool trains = is_training_call(node);
  for (const Node child : node.children()) {
    const bool is_test = child == (node.is(Kind::If) ? node.first() : node.child(1));
    trains |= gather_step(child, always && (!node.is(Kind::If, Kind::Conditional) || is_test), step);
  }
  return trains;
}

}  // namespace

std::vector<Node> every_training_step(Context& context, Node loop) {
  std::vector<Node> step;
  if (!context.once([&] { return context.mentions(".backward(") || context.mentions(".step("); })) return step;
  if (!gather_step(loop[Field::Body], true, step)) step.clear();
  return step;
}

}  // namespace offramp
