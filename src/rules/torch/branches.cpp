#include "rules/torch/branches.h"

#include <algorithm>
#include <format>

#include "util/text.h"

namespace offramp {
namespace {

const Rule kOwnBranchRule({
    .id = "own-branch",
    .title = "CUDA code stands beside a branch for the target",
    .reason = "Code that already chooses between CUDA and the target knows better than a rewriter. Its CUDA branch is "
              "never taken on the target, so it is left as it is.",
    .example = "import torch\n\nif torch.cuda.is_available():\n    device = \"cuda\"\nelif torch.npu.is_available():\n"
               "    device = \"npu\"\nelif torch.hpu.is_available():\n    device = \"hpu\"\n",
    .source = "offramp",
});

bool names_vendor(const Target& vendor, std::string_view text) {
  // "ascend" is also a verb.
  const auto about_hardware = {"is",       "on",     "use",  "has",  "available", "device",     "backend",
                               "platform", "huawei", "chip", "home", "hardware",  "accelerator"};
  const auto has = [&](std::string_view word) { return has_word(text, word); };
  return has(vendor.device()) || (has(vendor.name()) && std::ranges::any_of(about_hardware, has));
}

bool names_target(Context& context, std::string_view text) {
  const auto vendors = context.target().vendors();
  return std::ranges::any_of(vendors, [&](const Target* vendor) { return names_vendor(*vendor, text); });
}

bool names_gpu(std::string_view text) { return has_word(text, "cuda") || has_word(text, "nccl"); }

// Whether `test` is false unless one of its parts, for which `names` holds, is true.
template <class Names>
bool requires_part(Node test, const Names& names) {
  test = unwrap(test);
  if (test.is(Kind::Boolean)) {
    const bool first = requires_part(test.first(), names);
    const bool second = requires_part(test.last(), names);
    return operator_of(test) == "and" ? first || second : first && second;
  }
  if (test.is(Kind::Not) || (test.is(Kind::Comparison) && !one_of(operator_of(test), {"==", "in", ">", ">="})))
    return false;
  return names(test);
}

// A flag or a function of the project's is ported to mean the target, unless what sets it is kept too.
bool stays_about_cuda(Context& context, Node part) {
  const Scopes& scopes = context.scopes();
  const Node holder = part.is(Kind::Attribute) ? scopes.class_of_self(part.first()) : part.missing();
  if (!holder && !part.is(Kind::Identifier)) {
    return static_cast<bool>(
        part.walk().find([&](Node node) { return asks_for_cuda(context, node) || plain_string(node).has_value(); }));
  }
  const auto bindings = holder ? scopes.fields(holder, last_name(part)) : scopes.reaching(part);
  return !bindings.empty() &&
         std::ranges::all_of(bindings, [&](const Binding* binding) { return context.is_exempt(binding->value); });
}

bool tests_for_cuda(Context& context, Node test) {
  return requires_part(test, [&](Node part) {
    return names_gpu(part.text()) && !names_target(context, part.text()) && stays_about_cuda(context, part);
  });
}

bool tests_for_target(Context& context, Node test) {
  test = unwrap(test);
  if (test.is(Kind::Boolean) && operator_of(test) == "or")
    return tests_for_target(context, test.first()) || tests_for_target(context, test.last());
  return requires_part(test, [&](Node part) {
    const std::string_view text = part.text();
    return (names_target(context, text) || has_word(text, "hccl")) && !names_gpu(text);
  });
}

// Whether the test asks about the machine alone, and so is true on the target whatever the data.
bool holds_on_target(Context& context, Node test) {
  test = unwrap(test);
  if (test.is(Kind::Boolean)) return holds_on_target(context, test.first()) && holds_on_target(context, test.last());
  const bool about_a_value =
      test.is(Kind::Comparison) || (test.is(Kind::Attribute) && last_name(test).starts_with("is_"));
  return !about_a_value && !context.targets(Vendor::Portable) && tests_for_target(context, test);
}

// Whether two bodies do the same job, each for its own device.
bool are_twins(Node cuda, Node other) {
  const Node first = cuda.is(Kind::Block) ? cuda.first() : cuda;
  const Node second = other.is(Kind::Block) ? other.first() : other;
  const auto neutral = [](Node node) {
    return replace_all(replace_all(replace_all(replace_all(node.text(), "npu", "cuda"), "hpu", "cuda"), "hccl", "nccl"),
                       "torch_cuda.", "torch.");
  };
  const auto first_call = [](Node body) {
    return callee_name(body.walk().find([](Node node) { return node.is(Kind::Call); }));
  };
  if (neutral(first) == neutral(second) || (!first_call(first).empty() && first_call(first) == first_call(second)))
    return true;
  if (first.is(Kind::Return)) return second.is(Kind::Return);
  return first.first().is(Kind::Assignment) && second.first().is(Kind::Assignment) &&
         first.first().first().text() == second.first().first().text();
}

struct Branch {
  Node test;  // missing for `else`
  Node body;
};

std::vector<Branch> branches_of(Node choice) {
  std::vector<Branch> branches;
  if (choice.is(Kind::Match)) {
    for (const Node option : choice[Field::Body].children()) branches.push_back({option.first(), option.last()});
  } else if (choice.is(Kind::If)) {
    branches.push_back({choice.first(), choice[Field::Consequence]});
    for (const Node clause : choice.children()) {
      if (clause.field() == Field::Alternative) branches.push_back({clause[Field::Condition], clause.last()});
    }
  } else {
    for (; choice.is(Kind::Conditional); choice = unwrap(choice.last()))
      branches.push_back({choice.child(1), choice.first()});
    branches.push_back({choice.missing(), choice});
  }
  return branches;
}

void keep_branch(Context& context, const Branch& branch, Node around) {
  if (context.is_exempt(branch.body) || (!names_gpu(branch.test.text()) && !names_gpu(branch.body.text()))) return;
  const Node at = branch.test ? branch.test : branch.body;
  keep_cuda_code(context, kOwnBranchRule, branch.test, at);
  // In a running process a string may still say "cuda", and so lead here after all.
  const bool may_be_chosen = branch.test || branch.body.is(Kind::Block) || branch.body.parent().is(Kind::Pair);
  if (may_be_chosen && context.writes_for(Destination::Process)) return;
  keep_cuda_code(context, kOwnBranchRule, branch.body, at);
  for (const Target* vendor : context.target().vendors()) {
    if (names_vendor(*vendor, around.text()) || has_word(around.text(), "hccl")) continue;
    return context.report(kOwnBranchRule, Level::Review, at,
                          std::format("this code picks a branch per device, and has none for {}", vendor->title()),
                          std::format("Add one for \"{}\" beside the others.", vendor->device()));
  }
  context.report(kOwnBranchRule, Level::Advice, at,
                 "this CUDA branch is kept, because the target has a branch of its own", "Nothing to do.");
}

// A run of `if` statements can be a choice too.
bool has_twin_nearby(Context& context, Node statement) {
  constexpr int kReach = 12;
  for (const bool forward : {true, false}) {
    Node other = statement;
    for (int step = 0; step < kReach && (other = forward ? other.next() : other.previous()).is(Kind::If); ++step) {
      for (const Branch& branch : branches_of(other)) {
        if (tests_for_target(context, branch.test) && are_twins(statement[Field::Consequence], branch.body))
          return true;
      }
    }
  }
  return false;
}

bool file_names_target(Context& context) {
  return context.once([&] { return names_target(context, context.root().text()) || context.mentions("hccl"); });
}

void check_choice(Context& context, Node choice) {
  if (!file_names_target(context)) return;
  if (choice.is(Kind::Conditional) && with_parentheses(choice).parent().is(Kind::Conditional) &&
      !with_parentheses(choice).next())
    return;
  const std::vector<Branch> branches = branches_of(choice);
  const auto own =
      std::ranges::find_if(branches, [&](const Branch& branch) { return tests_for_target(context, branch.test); });
  if (own == branches.end()) {
    if (choice.is(Kind::If) && tests_for_cuda(context, choice.first()) && has_twin_nearby(context, choice)) {
      keep_branch(context, branches.front(), choice.parent());
    }
    return;
  }
  for (auto branch = branches.begin(); branch != branches.end(); ++branch) {
    const bool later =
        branch > own && (holds_on_target(context, own->test) || (!branch->test && are_twins(branch->body, own->body)));
    if (later || tests_for_cuda(context, branch->test)) keep_branch(context, *branch, choice);
  }
}

// `cuda or npu`, and `not cuda and not npu`.
void check_alternatives(Context& context, Node chain) {
  if (!file_names_target(context) ||
      (chain.parent().is(Kind::Boolean) && operator_of(chain.parent()) == operator_of(chain)))
    return;
  const std::string_view operation = operator_of(chain);
  std::vector<Node> tests;
  const auto add = [&](Node operand) {
    if (operation == "or" || unwrap(operand).is(Kind::Not))
      tests.push_back(operation == "or" ? operand : unwrap(operand).first());
  };
  Node rest = chain;
  for (; rest.is(Kind::Boolean) && operator_of(rest) == operation; rest = rest.first()) add(rest.last());
  add(rest);
  if (std::ranges::none_of(tests, [&](Node test) { return tests_for_target(context, test); })) return;
  for (const Node test : tests) {
    if (tests_for_cuda(context, test)) keep_branch(context, {test.missing(), test}, chain);
  }
}

const Check kChoiceCheck({Kind::If, Kind::Conditional, Kind::Match}, check_choice);
// `use_cuda = ...` beside `use_npu = ...`.
void check_flag(Context& context, Node assignment) {
  const std::string_view name = assignment.first().text();
  if (!file_names_target(context) || !has_word(name, "cuda")) return;
  for (const Target* vendor : context.target().vendors()) {
    const std::string twin = lower(replace_all(lower(name), "cuda", vendor->device()));
    const Node block = statement_of(assignment).parent();
    const auto is_twin = [&](Node other) {
      return other.first().is(Kind::Assignment) && lower(other.first().first().text()) == twin;
    };
    if (!block.children().find(is_twin)) continue;
    keep_cuda_code(context, kOwnBranchRule, assignment.last(), assignment);
    return context.report(kOwnBranchRule, Level::Review, assignment.last(),
                          std::format("`{}` stays false on the target, which has a flag of its own", name),
                          std::format("Check that each place that asks `{}` also asks the target's flag.", name));
  }
}

// {"cuda": torch.cuda.synchronize, "cpu": None} is a choice too, unlike a record such as {"cuda": get_rng_state()}.
void check_table_entry(Context& context, Node pair) {
  if (plain_string(pair.first()) != "cuda") return;
  if (lists_target(context, pair.parent()) || pair.last().is(Kind::Attribute, Kind::Lambda) ||
      plain_string(pair.last()) == "nccl") {
    keep_branch(context, {pair.missing(), pair.last()}, pair.parent());
  }
}

const Check kFlagCheck({Kind::Assignment}, check_flag);
const Check kTableEntryCheck({Kind::Pair}, check_table_entry);
const Check kAlternativesCheck({Kind::Boolean}, check_alternatives);

}  // namespace

bool asks_for_cuda(Context& context, Node test) {
  if (test.is(Kind::Attribute))
    return last_name(test) == "is_cuda" && !is_store(test) && !context.scopes().class_of_self(test.first());
  if (test.is(Kind::Call)) return one_of(context.called(test), {"torch.cuda.is_available", "torch.cuda.device_count"});
  return test.is(Kind::Comparison) && test.walk().find([](Node part) { return plain_string(part) == "cuda"; });
}

bool is_behind_cuda_test(Context& context, Node node) {
  const auto asks = [&](Node part) { return asks_for_cuda(context, part); };
  for (; node; node = node.parent()) {
    if (node.field() == Field::Consequence && requires_part(node.parent()[Field::Condition], asks)) return true;
  }
  return false;
}

void keep_cuda_code(Context& context, const Rule& rule, Node region, Node told) {
  if (!region || context.is_exempt(region)) return;
  context.exempt(region);
  const Lines& lines = context.recorder().lines();
  int last_line = lines.line(told.begin());
  for (const Node node : region.walk()) {
    const bool is_cuda = node.is(Kind::Attribute)    ? one_of(last_name(node), {"cuda", "is_cuda"})
                         : node.is(Kind::Identifier) ? is_under(context.api(node), "torch.cuda")
                                                     : plain_string(node) == "cuda";
    if (!is_cuda || lines.line(node.begin()) == last_line) continue;
    last_line = lines.line(node.begin());
    context.report(rule, Level::Advice, node, "this is kept as it is, because it runs on CUDA only", "Nothing to do.");
  }
}

bool lists_target(Context& context, Node collection) {
  if (!collection.is(Kind::List, Kind::Tuple, Kind::Set, Kind::Dict)) return false;
  const auto vendors = context.target().vendors();
  return std::ranges::all_of(vendors, [&](const Target* vendor) {
    return static_cast<bool>(collection.children().find([&](Node item) {
      const auto text = plain_string(item.is(Kind::Pair) ? item.first() : item);
      return text == vendor->device() || text == vendor->backend();
    }));
  });
}

}  // namespace offramp
