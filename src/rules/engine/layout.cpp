#include "rules/engine/layout.h"

#include <algorithm>

#include "util/text.h"

namespace offramp {
namespace {

// A folder that is on sys.path when the project runs.
constexpr std::string_view kImportRoot = "import root";
// A module that some file imports.
constexpr std::string_view kImported = "imported";

template <class Test>
bool any_import(Context& context, const Test& test) {
  const auto& imports = context.scopes().imports();
  const auto& stars = context.scopes().star_imports();
  return std::ranges::any_of(stars, test) || std::ranges::any_of(imports, [&](const Binding& binding) {
           return test(imported_name(binding.value).loaded);
         });
}

bool has_relative_import(Context& context) {
  return context.once([&] { return any_import(context, [](std::string_view name) { return name.starts_with('.'); }); });
}

bool looks_runnable(Context& context) {
  return context.is_notebook() || !context.path().ends_with(".py") || has_main_guard(context) ||
         works_on_import(context);
}

const Survey kLayoutSurvey({Kind::Module}, [](Context& context, Node) {
  const Modules& modules = context.project().modules;
  // Inside a package, `import logging` means the library, although the package has a logging.py.
  const bool from_outside =
      !has_relative_import(context) && (looks_runnable(context) || !modules.is_package(folder_of(context.path())));
  any_import(context, [&](std::string_view name) {
    if (!context.is_own(name)) return false;
    for (const std::string_view part : split(name, '.')) context.note(kImported, part);
    const auto root = name.starts_with('.') ? std::nullopt : modules.root_for(context.path(), name);
    if (root && (from_outside || !modules.is_package(*root))) context.note(kImportRoot, *root);
    return false;
  });
});

}  // namespace

bool has_main_guard(Context& context) {
  return context.once([&] { return context.root().children().find(is_main_guard); });
}

bool works_on_import(Context& context) {
  return context.once([&] {
    return context.root().children().find([&](Node statement) {
      if (without_decorators(statement).is(Kind::Function, Kind::Class) || is_main_guard(statement)) return false;
      return static_cast<bool>(statement.walk().find([&](Node call) {
        if (!call.is(Kind::Call) || !context.scopes().scope_of(call).is(Kind::Module)) return false;
        const bool acts = one_of(callee_name(call), {"backward", "step", "fit", "main", "DataLoader", "spawn"});
        return acts || (is_statement(call) && statement == call.parent() && context.names().definition(callee(call)));
      }));
    });
  });
}

bool is_entry_script(Context& context) {
  if (context.is_notebook() || has_main_guard(context) || module_leaf(context.path()) == "__main__") return true;
  if (context.noted(kImported, module_leaf(context.path())) || has_relative_import(context)) return false;
  if (context.project().modules.is_package(folder_of(context.path()))) return works_on_import(context);
  return static_cast<bool>(context.root().children().find([](Node statement) {
    return !without_decorators(statement).is(Kind::Function, Kind::Class) && !is_inert(statement);
  }));
}

bool imports_torch_itself(Context& context) {
  return context.once(
      [&] { return any_import(context, [](std::string_view name) { return is_under(name, "torch"); }); });
}

SupportPlace support_place(Context& context, Stack stack) {
  const Modules& modules = context.project().modules;
  const std::string& name = context.project().support_module(stack);
  if (!context.writes_for(Destination::File)) return {name, {}};
  const std::string_view own = folder_of(context.path());
  const auto is_real_package = [&](std::string_view folder) {
    return modules.is_package(folder) && !context.noted(kImportRoot, folder);
  };
  std::string_view top = own;
  std::string dots = ".";
  for (; !top.empty() && is_real_package(top) && is_real_package(folder_of(top)); top = folder_of(top)) dots += '.';

  if (has_relative_import(context) || (is_real_package(own) && !looks_runnable(context))) {
    return {dots + name, {std::string(top)}};
  }
  const std::string_view package = modules.package_name(top);
  if (is_real_package(own) && any_import(context, [&](std::string_view used) { return is_under(used, package); })) {
    return {std::string(package) + "." + name, {std::string(top)}};
  }
  // A plain import needs a copy in whichever folder is on sys.path.
  SupportPlace place{name, {}};
  const bool entry = is_entry_script(context);
  if (!entry || context.noted(kImported, module_leaf(context.path())) || modules.is_package(own)) {
    for (std::string_view folder = context.path(); !folder.empty();) {
      folder = folder_of(folder);
      if (context.noted(kImportRoot, folder)) place.folders.emplace_back(folder);
    }
  }
  if (place.folders.empty() && is_real_package(own) && !top.empty()) place.folders.emplace_back(folder_of(top));
  if (entry || place.folders.empty()) place.folders.emplace_back(own);
  return place;
}

}  // namespace offramp
