// Supplies the names that fixes use, and adds the imports for them.
#pragma once

#include "rules/engine/context.h"

namespace offramp {

// How to write a module, or a name under one, at `place`. Any import that this takes goes into `needs`.
std::string spell_module(Context& context, Node place, std::string_view module, Needs& needs);
std::string spell_name(Context& context, Node place, std::string_view dotted, Needs& needs);

// The statement that binds `alias` to `module`.
std::string import_statement(std::string_view module, std::string_view alias);

// Whether the target's package is imported where `place` runs.
bool has_vendor_import(Context& context, Node place);

// The import statement after which more imports may go, so that they have run before `place`. Missing if they must
// open the file.
Node import_anchor(Context& context, Node place, Stack stack = Stack::Torch);
// The first statement after the docstring and the `__future__` imports.
Node first_statement(Node root);
// The first after the imports that open the file, or after torch's if that comes later.
Node first_after_imports(Context& context, Node root);

// The edits that add all that context.needs() asks for: imports in a file, and watches in a process.
std::vector<Edit> import_edits(Context& context);

bool under_type_checking(Node node);

}  // namespace offramp
