// How the project is run and imported: which files are scripts, and where the support module must lie.
#pragma once

#include "rules/engine/context.h"

namespace offramp {

bool has_main_guard(Context& context);
// Whether importing the file starts its work, outside any `__main__` guard.
bool works_on_import(Context& context);
// Whether a user starts this file.
bool is_entry_script(Context& context);
bool imports_torch_itself(Context& context);

struct SupportPlace {
  std::string module;                // as this file imports it
  std::vector<std::string> folders;  // each needs a copy
};
SupportPlace support_place(Context& context, Stack stack);

}  // namespace offramp
