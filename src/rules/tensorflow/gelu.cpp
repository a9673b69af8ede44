
#include <algorithm>
#include <cmath>
#include <format>
#include <numbers>

#include "rules/tensorflow/file.h"
#include "util/text.h"

namespace offramp {
namespace {

const Rule kOwnGelu({
    .id = "tf-gelu",
    .title = "GELU written out by hand in TensorFlow 1",
    .reason = "The NPU has one kernel for it, which agrees with the exact function to about 0.001. A function is "
              "replaced only if working out its formula gives GELU's values.",
    .example = "import tensorflow as tf\n\n\ndef gelu(x):\n    return 0.5 * x * (1 + tf.erf(x / tf.sqrt(2.0)))\n",
    .source = "tf-adapter",
});

// Works out an expression in one parameter. What it does not understand is NaN.
struct Formula {
  TensorFlowFile& file;
  Node parameter;
  double input;
  int budget = 200;
  std::set<uint32_t> steps;  // the assignments that were followed

  double value(Node node) {
    node = unwrap(node);
    if (--budget < 0) return NAN;
    if (node.is(Kind::Float, Kind::Integer)) return leading_number<double>(node.text());
    if (one_of(file.api(node), {"math.pi", "numpy.pi"})) return std::numbers::pi;
    if (node.is(Kind::Binary)) return apply(operator_of(node), value(node.first()), value(node.last()));
    if (node.is(Kind::Call)) return call_value(node);
    if (!node.is(Kind::Identifier)) return NAN;
    const auto bindings = file.context.scopes().reaching(node);
    if (bindings.size() != 1) return NAN;
    if (bindings[0]->name == parameter) return input;
    steps.insert(statement_of(bindings[0]->name).index());
    return bindings[0]->how == Binding::Assigned ? value(bindings[0]->value) : NAN;
  }

  double call_value(Node call) {
    if (!one_of(top_of(file.called(call)), {"tf", "math", "numpy"})) return NAN;
    const std::string_view name = leaf_of(file.called(call));
    const double first = value(argument(call, 0));
    if (name == "tanh") return std::tanh(first);
    if (name == "erf") return std::erf(first);
    if (name == "sqrt") return std::sqrt(first);
    return name == "pow" ? std::pow(first, value(argument(call, 1))) : NAN;
  }

  static double apply(std::string_view operation, double left, double right) {
    if (operation == "+") return left + right;
    if (operation == "-") return left - right;
    if (operation == "*") return left * right;
    if (operation == "/") return left / right;
    return operation == "**" ? std::pow(left, right) : NAN;
  }
};

bool gives_gelu(TensorFlowFile& file, Node result, Node parameter) {
  constexpr std::array kInputs = {-6.0, -2.7, -0.4, 0.0, 0.9, 2.2, 30.0};
  return std::ranges::all_of(kInputs, [&](double x) {
    const double exact = x * (1 + std::erf(x / std::numbers::sqrt2)) / 2;
    return std::abs(Formula{file, parameter, x}.value(result) - exact) < 1e-3;
  });
}

void check_own_gelu(TensorFlowFile& file, Node function) {
  if (!file.uses_sessions() || !has_word(function[Field::Name].text(), "gelu")) return;
  const Node body = function[Field::Body], result = body.last().first();
  Node parameter = parameter_name(function[Field::Parameters].first());
  if (one_of(parameter.text(), {"self", "cls"})) parameter = parameter_name(function[Field::Parameters].child(1));
  const auto is_step = [](Node statement) {
    return statement.first().is(Kind::Assignment) && statement.first().first().is(Kind::Identifier);
  };
  const Node other =
      body.children().find([&](Node statement) { return !is_docstring(statement) && !is_step(statement); });
  if (!other.is(Kind::Return) || other != body.last() || !gives_gelu(file, result, parameter)) return;
  Formula formula{file, parameter, 1};
  formula.value(result);
  if (body.children().find([&](Node step) { return is_step(step) && !formula.steps.contains(step.index()); })) return;
  Fix fix = file.fix(result);
  for (const Node statement : body.children()) {
    if (is_step(statement)) fix.remove_statement(statement);
  }
  fix.replace(result, std::format("{}({})", file.npu_init(fix, "npu_unary_ops.gelu"), parameter.text()));
  fix.commit(kOwnGelu, "the NPU has one kernel for this GELU");
}

const TensorFlowCheck kOwnGeluCheck({Kind::Function}, check_own_gelu);

}  // namespace
}  // namespace offramp
