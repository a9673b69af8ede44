#include "rules/engine/context.h"
#include "util/text.h"

namespace offramp {
namespace {

const Rule kCudaVersionRule({
    .id = "cuda-version",
    .title = "The code reads torch.version.cuda",
    .reason = "It is None on the builds of PyTorch that the vendors need. Code behind is_available() often takes it "
              "apart, and after a port that code runs.",
    .example = "import torch\n\nmajor = int(torch.version.cuda.split(\".\")[0])\n",
    .source = "torch-npu,pytorch",
});

// Whether None would raise here.
bool needs_text(Node use) {
  const Node parent = with_parentheses(use).parent();
  if (parent.is(Kind::Comparison))
    return !one_of(operator_of(parent), {"==", "!="}) && !operator_of(parent).starts_with("is");
  if (parent.is(Kind::Binary)) return operator_of(parent) != "%";
  return parent.is(Kind::Attribute, Kind::Subscript) ||
         one_of(callee_name(call_taking(use)), {"float", "int", "parse", "Version", "LooseVersion", "len"});
}

bool is_tested_first(Context& context, Node use) {
  const auto tests_it = [&](Node test) {
    return !test.contains(use) &&
           test.walk().find([&](Node part) { return context.api(part) == "torch.version.cuda" && !needs_text(part); });
  };
  for (Node node = use; node && !node.is(Kind::Function); node = node.parent()) {
    if (node.is(Kind::Try) || (node.is(Kind::If, Kind::Elif, Kind::Boolean) && tests_it(node.first()))) return true;
    if (node.is(Kind::Conditional) && tests_it(node.child(1))) return true;
    for (Node before = node.previous(); node.parent().is(Kind::Block) && before; before = before.previous()) {
      if (before.is(Kind::If) && tests_it(before.first())) return true;
    }
  }
  return false;
}

void check_cuda_version(Context& context, Node use) {
  if (context.api(use) != "torch.version.cuda" || is_store(use)) return;
  if (needs_text(use) && !is_tested_first(context, use)) {
    context.report(kCudaVersionRule, Level::Manual, use, "torch.version.cuda is None on the target, so this raises",
                   "Put it behind `if torch.version.cuda:`, and choose what the target should get.");
  } else if (last_name(use) == "cuda") {
    context.report(kCudaVersionRule, Level::Review, use, "torch.version.cuda is None on the target",
                   "If this asks whether there is an accelerator, use is_available().");
  }
}

const Check kCudaVersionCheck({Kind::Attribute, Kind::Identifier}, check_cuda_version);

}  // namespace
}  // namespace offramp
