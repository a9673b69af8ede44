
#include <format>
#include <unordered_set>

#include "rules/scan/limits.h"
#include "util/text.h"

namespace offramp {
namespace {

const Rule kFusedOperator({
    .id = "fused-operator",
    .title = "The target has a fused form of this",
    .reason = "One kernel in place of several saves launches and memory traffic. Each is named once per project, and "
              "not in a file that already uses it. Its rounding may differ, so `port` does not switch for you.",
    .example = "import torch\n\noptimizer = torch.optim.AdamW(model.parameters())\n",
    .source = "op-plugin,torch-npu,gaudi-bridge",
});

const Table& fused_forms() {
  static const Table& forms = table("fused");
  return forms;
}

// Notes, under the file's path, the fused forms that it calls already.
const Survey kFusedSurvey({Kind::Call}, [](Context& context, Node call) {
  static const std::unordered_set<std::string_view> kNames = [] {
    std::unordered_set<std::string_view> names;
    for (const Row& row : fused_forms().rows()) names.insert(leaf_of(row["replacement"]));
    return names;
  }();
  const std::string_view name = callee_name(call) == "apply" ? last_name(receiver(call)) : callee_name(call);
  if (kNames.contains(name)) context.note(context.path(), name);
});

// A portable port is offered only what runs everywhere.
void suggest_fused(Context& context, Node at, std::string_view pattern, std::string_view subject) {
  const Row* row = row_for(context, fused_forms(), pattern, context.target(), at);
  if (row == nullptr || !context.once([&] { return context.mentions("torch"); })) return;
  if (context.noted(context.path(), leaf_of((*row)["replacement"]))) return;
  report_once(context, kFusedOperator, Level::Advice, at, std::string((*row)["replacement"]),
              std::format("{} has a fused form: `{}`", subject, (*row)["replacement"]), std::string((*row)["note"]));
}

// Whether `test` holds for a part of `expression`, or of what its variables were assigned.
bool is_made_of(Context& context, Node expression, bool (*test)(Node), int& steps) {
  for (const Node part : expression.walk()) {
    if (--steps < 0) return false;
    if (test(part)) return true;
    if (!part.is(Kind::Identifier) || !is_reference(part)) continue;
    for (const Binding* binding : context.scopes().reaching(part)) {
      if (binding->how == Binding::Assigned && binding->value.end() <= part.begin() &&
          is_made_of(context, binding->value, test, steps)) {
        return true;
      }
    }
  }
  return false;
}

bool is_made_of(Context& context, Node expression, bool (*test)(Node)) {
  int steps = 200;
  return is_made_of(context, expression, test, steps);
}

bool is_square(Node node) {
  if (node.is(Kind::Call)) {
    return callee_name(node) == "square" || (callee_name(node) == "pow" && node.last().last().text() == "2");
  }
  return node.is(Kind::Binary) &&
         (operator_of(node) == "**" ? node.last().text() == "2"
                                    : operator_of(node) == "*" && node.first().text() == node.last().text());
}

// A layer norm subtracts the mean first.
bool is_mean_square(Node node) {
  if (!node.is(Kind::Call) || callee_name(node) != "mean" || !node.walk().find(is_square)) return false;
  return !node.walk().find([](Node part) { return part.is(Kind::Binary) && operator_of(part) == "-"; });
}

bool is_product_with_transpose(Node node) {
  if (node.is(Kind::Call) && callee_name(node) == "einsum") return true;
  const bool product = node.is(Kind::Binary)
                           ? operator_of(node) == "@"
                           : node.is(Kind::Call) && one_of(callee_name(node), {"matmul", "bmm", "baddbmm"});
  return product && (node.text().contains("transpose") || node.text().contains("permute") ||
                     node.text().contains(".mT") || has_word(node.text(), "k") || has_word(node.text(), "key"));
}

// softmax(q @ k.T), with a later product that applies the weights.
bool is_attention(Context& context, Node softmax) {
  if (!is_made_of(context, softmax, is_product_with_transpose)) return false;
  Node statement = statement_of(softmax);
  for (int ahead = 0; statement && ahead < 8; statement = statement.next(), ++ahead) {
    const auto applies = [&](Node part) {
      const bool product = part.is(Kind::Binary)
                               ? operator_of(part) == "@"
                               : part.is(Kind::Call) && one_of(callee_name(part), {"matmul", "bmm", "einsum"});
      return product && part.end() > softmax.end();
    };
    if (statement.walk().find(applies)) return true;
  }
  return false;
}

bool is_factor(Node call) {
  const Node product = with_parentheses(call).parent();
  return product.is(Kind::Binary) && operator_of(product) == "*";
}

void check_fused_call(Context& context, Node call) {
  const std::string_view name = context.called(call);
  if (name.contains(".") && fused_forms().find(name) != nullptr) {
    return suggest_fused(context, call, name, std::format("`{}`", leaf_of(name)));
  }
  const std::string_view leaf = callee_name(call);
  const Node first = argument(call, 0);
  if (leaf == "softmax") {
    if (is_attention(context, call)) suggest_fused(context, call, "attention", "Attention");
  } else if (one_of(leaf, {"rsqrt", "sqrt"})) {
    const bool in_layer =
        call.enclosing(Kind::Function) && !call.enclosing(Kind::Function)[Field::Name].text().contains("step");
    const Node use = with_parentheses(call).parent();
    const bool scales = leaf == "rsqrt" || (use.is(Kind::Binary) && operator_of(use) == "/");
    if (in_layer && scales && is_made_of(context, call, is_mean_square))
      suggest_fused(context, call, "rms_norm", "RMSNorm");
  } else if (one_of(name, {"torch.cat", "torch.concat"})) {
    const Node negated = first.first();
    if (first.is(Kind::Tuple, Kind::List) && negated.is(Kind::Unary) && negated.text().starts_with('-') &&
        negated.next() == first.last() && argument(call, 1, "dim").text() == "-1") {
      suggest_fused(context, call, "rotary", "A rotary embedding");
    }
  } else if (name == "torch.nn.functional.silu") {
    if (is_factor(call)) suggest_fused(context, call, "swiglu", "SwiGLU");
  } else if (name == "torch.sigmoid") {
    if (is_factor(call) && first.text().contains("1.702")) suggest_fused(context, call, "quick_gelu", "QuickGELU");
  } else if (name == "torch.nn.functional.cross_entropy") {
    if (one_of(callee_name(first), {"view", "reshape"}) && argument(first, 0).text() == "-1") {
      suggest_fused(context, call, "token_loss", "Cross entropy over tokens");
    }
  }
}

const Check kFusedCheck({Kind::Call}, check_fused_call);

}  // namespace
}  // namespace offramp
