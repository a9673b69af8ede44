#include "rules/engine/exports.h"

#include <format>

#include "targets/cuda_api.h"

namespace offramp {

void ProjectExports::add(Context& context) {
  const auto module = [&]() -> Module& { return modules_[std::string(module_leaf(context.path()))]; };
  for (const Binding& binding : context.scopes().imports()) {
    const std::string_view name = binding.name.text();
    const std::string_view meaning = context.names().meaning(binding);
    if (!is_under(meaning, "torch") || context.scopes().bindings(context.root(), name).empty()) continue;
    const auto& all = context.scopes().bindings(context.root(), name);
    const bool agreed =
        std::ranges::all_of(all, [&](const Binding& other) { return context.names().meaning(other) == meaning; });
    std::string& known = module().names.emplace(name, meaning).first->second;
    if (known != meaning || !agreed) known.clear();
  }
  for (const std::string& star : context.scopes().star_imports()) module().stars.insert(star);
}

std::string ProjectExports::find(std::string_view module, std::string_view name, int depth) const {
  constexpr int kLongestChain = 4;
  if (is_under(module, "torch")) return depth == 0 ? "" : library_export(module, name);
  const auto found = modules_.find(leaf_of(module));
  if (found == modules_.end() || depth > kLongestChain) return {};
  const auto& [names, stars] = found->second;
  if (const auto meaning = names.find(name); meaning != names.end()) return meaning->second;
  for (const std::string& star : stars) {
    if (std::string meaning = find(star, name, depth + 1); !meaning.empty()) return meaning;
  }
  return {};
}

std::string library_export(std::string_view module, std::string_view name) {
  if (module.starts_with("tensorflow.")) {
    const bool listed =
        table("tensorflow/api").find(std::format("{}.{}", module.substr(module.find('.') + 1), name)) != nullptr;
    return listed ? std::format("{}.{}", module, name) : "";
  }
  if (!is_under(module, "torch") || name.starts_with('_')) return {};
  std::string dotted = std::format("{}.{}", module, name);
  return is_known_torch_name(dotted) ? dotted : "";
}

}  // namespace offramp
