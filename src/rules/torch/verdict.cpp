#include "rules/torch/verdict.h"

#include <algorithm>
#include <format>

#include "rules/torch/branches.h"
#include "targets/cuda_api.h"
#include "util/text.h"

namespace offramp {
namespace {

using VerdictAction = Verdict::Action;

constexpr std::string_view kSupportPrefix = "<support>.";

bool is_given(Node call, std::string_view test) {
  const size_t sign = test.find_first_of("!=");
  const int position = test.starts_with('@') ? std::stoi(std::string(test.substr(1))) : -1;
  if (position >= 0 && sign == std::string_view::npos) return positional_count(call) > position;
  const Node value = argument(call, position, test.substr(0, sign));
  if (!value || sign == std::string_view::npos) return static_cast<bool>(value);
  return (plain_string(value).value_or(value.text()) == test.substr(test.find('=') + 1)) == (test[sign] == '=');
}

// torch_npu's profiler is a class of its own, with other activities and no tables.
bool profiles_the_device(Context& context) {
  return context.once([&] {
    const auto uses = [&](std::string_view text) { return context.mentions(text); };
    const auto lacking = {"key_averages",
                          ".events(",
                          "prepare_trace",
                          "start_trace",
                          "stop_trace",
                          "Activity.XPU",
                          "toggle_collection_dynamic",
                          "preset_metadata_json"};
    return uses("ProfilerActivity.CUDA") && std::ranges::none_of(lacking, uses);
  });
}

bool use_has(Context& context, Node use, std::string_view condition) {
  const Node call = call_of(use);
  if (condition == "import") return use.parent().is(Kind::Import, Kind::ImportFrom);
  // A name that was imported by itself keeps its calls as they are, and gets a new meaning in the import.
  if (condition == "called") {
    return call && !has_splat(call) && (use.is(Kind::Attribute) || !context.api(use).starts_with("torch.cuda"));
  }
  if (condition == "statement")
    return is_statement(call) && use.is(Kind::Attribute) && !context.targets(Vendor::Portable) &&
           context.writes_for(Destination::File);
  if (condition == "resumes") return !context.writes_for(Destination::File) || context.noted("resumes");
  if (condition == "near_device") {
    Node around = use;
    while (around.enclosing(Kind::Function)) around = around.enclosing(Kind::Function);
    if (around == use) around = use.parent().is(Kind::Decorator) ? use.parent().parent() : context.root();
    return static_cast<bool>(around.walk().find([](Node part) {
      const std::string_view text = part.is(Kind::Identifier, Kind::String) ? part.text() : "";
      return has_word(text, "cuda") || has_word(text, "hpu") || has_word(text, "device");
    }));
  }
  if (condition == "guarded") return is_behind_cuda_test(context, use);
  if (condition == "profiles") return profiles_the_device(context);
  return arguments_meet(call, condition);
}

const Row* find_row(Context& context, const Target& target, std::string_view api, Node use) {
  const UseTest holds = [&](std::string_view condition) { return use_has(context, use, condition); };
  const Row* row = find_cuda_api(target, api, holds);
  return row != nullptr ? row : find_cuda_api(target, std::format("{}.*", owner_of(api)), holds);
}

Verdict verdict_of(const Row& row, const Target& target, std::string_view api) {
  const std::string_view action = row["action"];
  Verdict verdict{.to = std::string(row["to"]), .remedy = std::string(row["note"])};
  const std::string name = replace_all(api, "()", "(...)");
  if (one_of(action, {"manual", "review", "keep"})) {
    verdict.level = action == "manual" ? Level::Manual : action == "review" ? Level::Review : Level::Advice;
    verdict.message = action == "manual"   ? std::format("{} does not work on {}", name, target.title())
                      : action == "review" ? std::format("{} does not act on {} as on CUDA", name, target.title())
                                           : std::format("{} has no effect on {}", name, target.title());
    if (row["when"].contains("given:")) verdict.message += " with these arguments";
    return verdict;
  }
  verdict.action = action == "call"    ? VerdictAction::Call
                   : action == "value" ? VerdictAction::Value
                   : action == "drop"  ? VerdictAction::Drop
                                       : VerdictAction::Rename;
  if (action == "support") verdict.to.insert(0, kSupportPrefix);
  if (!verdict.remedy.empty()) {
    verdict.level = Level::Review;
    verdict.message = std::format("what replaces {} on {} is not quite the same", name, target.title());
  }
  return verdict;
}

// A private name is not passed on by its package, and so exists only under its alias.
std::string_view existing_name(std::string_view api) {
  const auto& aliases = table("torch/aliases").rows();
  const auto alias = std::ranges::find(aliases, api, [](const Row& row) { return row["usual"]; });
  return alias != aliases.end() && leaf_of(api).starts_with('_') ? alias->key() : api;
}

// The lines of the support module that bind `name` to each target's own.
std::string selection_code(const Target& portable, const std::vector<Verdict>& verdicts, std::string_view api,
                           std::string_view name) {
  const bool of_torch = is_under(api, "torch");
  const auto bind = [&](std::string_view meaning) {
    // The script may run on a torch that lacks the name, and never reach its use.
    if (is_under(meaning, "torch.cuda")) {
      return std::format("    with contextlib.suppress(AttributeError):\n        {} = {}\n", name,
                         existing_name(meaning));
    }
    if (is_under(meaning, "torch")) return std::format("    {} = {}\n", name, meaning);
    if (!is_under(meaning, top_of(api)))
      return std::format("    import {}\n\n    {} = {}\n", top_of(meaning), name, meaning);
    return std::format("    with contextlib.suppress(ImportError):\n        from {} import {}  # noqa: F401, F811\n",
                       owner_of(meaning),
                       leaf_of(meaning) == name ? std::string(name) : std::format("{} as {}", leaf_of(meaning), name));
  };
  std::string code;
  bool defined = false;
  for (size_t i = 0; i < verdicts.size(); ++i) {
    const Verdict& own = verdicts[i];
    defined = defined || own.to.starts_with(kSupportPrefix);
    if (own.to.starts_with(kSupportPrefix)) continue;
    if (!of_torch && own.action == VerdictAction::Rename && !defined) {
      code += std::format("{} = {}\n", name, own.to);
      defined = true;
    } else if (of_torch) {
      const std::string_view meaning = own.action == VerdictAction::Rename ? own.to : api;
      code += std::format("{}if ACCELERATOR == \"{}\":\n{}", code.empty() ? "" : "el", portable.members[i].device(),
                          bind(meaning));
    }
  }
  const bool chained = code.starts_with("if ");
  return code + std::format("{}{}",
                            !chained  ? "if ACCELERATOR == \"cuda\":\n"
                            : defined ? "elif ACCELERATOR == \"cuda\":\n"
                                      : "else:\n",
                            bind(api));
}

// Chooses among the vendors' verdicts at run time, so that CUDA keeps the very same object.
void select_at_run_time(const Target& portable, const std::vector<Verdict>& verdicts, std::string_view api, bool idles,
                        Verdict& merged) {
  merged.action = VerdictAction::Rename;
  const auto keeps_name = [&](size_t i) {
    return is_under(api, "torch.cuda") &&
           verdicts[i].to == std::format("torch.{}{}", portable.members[i].device(),
                                         api.substr(std::string_view("torch.cuda").size()));
  };
  if (!idles && keeps_name(0) && keeps_name(1)) {
    merged.to = std::format("{}accelerator{}", kSupportPrefix, api.substr(std::string_view("torch.cuda").size()));
    return;
  }
  std::string name(leaf_of(api));
  if (leaf_of(owner_of(api)) == "ProfilerActivity") name = "Activity" + name;
  std::string_view original = api;
  for (const Verdict& own : verdicts) {
    if (own.to.starts_with(kSupportPrefix)) name = own.to.substr(kSupportPrefix.size());
  }
  merged.to = std::format("{}{}", kSupportPrefix, name);
  if (name.contains(".")) std::tie(name, original) = std::pair(std::string(owner_of(name)), owner_of(api));
  // The support module's `cuda` serves every target.
  if (name != "cuda") merged.selection = selection_code(portable, verdicts, original, name);
  if (idles) merged.selection += std::format("if DEVICE == \"cpu\":\n    {} = _do_nothing\n", name);
}

std::optional<Verdict> judge_portable(Context& context, const Target& portable, std::string_view api, Node use) {
  const Row* neutral = find_cuda_api(portable, api, [&](std::string_view test) { return use_has(context, use, test); });
  const bool idles = neutral != nullptr && (*neutral)["action"] == "idle";
  if (neutral != nullptr && !idles) return verdict_of(*neutral, portable, api);
  std::vector<Verdict> verdicts;
  Verdict merged;
  bool listed = false;
  for (const Target& member : portable.members) {
    auto own = judge_api(context, member, api, use);
    if (own && own->action == VerdictAction::Drop) own = judge_api(context, member, api, use.missing());
    listed = listed || own;
    verdicts.push_back(own.value_or(Verdict()));
    if (!own || !own->level || (merged.level && *merged.level < *own->level)) continue;
    if (merged.level != own->level) {
      std::tie(merged.level, merged.message, merged.remedy) = std::tie(own->level, own->message, own->remedy);
    } else if (merged.remedy == own->remedy) {
      merged.message = replace_all(merged.message, portable.members[0].title(), "Ascend or Gaudi");
    } else {
      merged.message = replace_all(merged.message, portable.members[0].title(), "Ascend or Gaudi");
      merged.remedy = std::format("Ascend: {} Gaudi: {}", merged.remedy, own->remedy);
    }
  }
  if (!listed) return std::nullopt;
  const auto all = [&](VerdictAction action) { return verdicts[0].action == action && verdicts[1].action == action; };
  if (all(VerdictAction::Leave)) return merged;
  if ((all(VerdictAction::Call) || all(VerdictAction::Value)) && verdicts[0].to == verdicts[1].to) return verdicts[0];
  const auto is_plain = [](const Verdict& own) {
    return own.action == VerdictAction::Leave || own.action == VerdictAction::Rename;
  };
  // A switch that is assigned to, or an object's member, cannot be chosen once and for all.
  const bool fixed = !is_under(api, "torch.backends") && !api.contains("(");
  if (fixed && std::ranges::all_of(verdicts, is_plain)) {
    select_at_run_time(portable, verdicts, api, idles, merged);
  } else if (fixed && is_under(api, "torch.cuda") && call_of(use)) {
    return judge_portable(context, portable, api, use.missing());
  } else if (merged.level != Level::Manual) {
    const size_t renamed = verdicts[0].action == VerdictAction::Leave ? 1 : 0;
    merged.level = Level::Review;
    merged.message = std::format("{} acts on CUDA alone", api);
    merged.remedy =
        std::format("For {}, add a branch that uses {}.", portable.members[renamed].title(), verdicts[renamed].to);
  }
  return merged;
}

}  // namespace

bool arguments_meet(Node call, std::string_view condition) {
  const bool wanted = condition.starts_with("given:");
  if (!wanted && !condition.starts_with("lacks:")) return false;
  const auto tests = split(condition.substr(condition.find(':') + 1), '|');
  return wanted == std::ranges::any_of(tests, [&](std::string_view test) { return is_given(call, test); });
}

const Rule kCudaApiRule({
    .id = "cuda-api",
    .title = "A function or switch of PyTorch's belongs to CUDA",
    .reason = "torch.cuda and its neighbours raise, or quietly do nothing, where there is no CUDA. Most names have a "
              "counterpart, but some take other arguments or are missing, so each is looked up in a table.",
    .example = "import torch\n\ntorch.cuda.synchronize()\n",
    .source = "torch-npu,gaudi-bridge",
});

const Rule kCudaLibraryRule({
    .id = "cuda-library",
    .title = "A library runs on NVIDIA's cards only",
    .reason = "Its import fails on the target. The parts of Apex and FlashAttention that PyTorch has too are replaced, "
              "with their defaults; the rest needs a person. An import that the code can do without is only advice.",
    .example = "import bitsandbytes\n",
    .source = "apex,flash-attn,ecosystem",
});

const Rule& rule_for_api(std::string_view api) { return is_under(api, "torch") ? kCudaApiRule : kCudaLibraryRule; }

std::optional<Verdict> judge_api(Context& context, const Target& target, std::string_view api, Node use) {
  if (api.empty() || (!is_listed_cuda_api(api) && !is_listed_cuda_api(std::format("{}.*", owner_of(api))))) return {};
  if (target.vendor == Vendor::Portable) return judge_portable(context, target, api, use);
  const Row* row = find_row(context, target, api, use);
  return row == nullptr ? std::nullopt : std::optional(verdict_of(*row, target, api));
}

std::optional<JudgedUse> judge_chain(Context& context, Node chain) {
  for (Node node = chain; node.is(Kind::Attribute, Kind::Identifier); node = unwrap(node.first())) {
    const std::string_view api = context.api(node);
    if (auto verdict = judge_api(context, context.target(), api, node)) {
      if (!is_under(api, "torch") && context.is_own(api)) break;
      return JudgedUse{node, api, std::move(*verdict)};
    }
  }
  return std::nullopt;
}

std::string spell_target(Fix& fix, const Verdict& verdict) {
  if (!verdict.to.starts_with(kSupportPrefix)) return fix.spell(verdict.to.substr(0, verdict.to.find('(')));
  const std::string_view name = std::string_view(verdict.to).substr(kSupportPrefix.size());
  return fix.support(top_of(name), verdict.selection).append(name.substr(top_of(name).size()));
}

}  // namespace offramp
