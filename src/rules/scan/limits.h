// What the rules share that report from a table with a `when` column.
#pragma once

#include "rules/engine/context.h"

namespace offramp {

// The first row for `key` whose conditions hold for `target` and for `call`, which may be missing.
const Row* row_for(Context& context, const Table& rows, std::string_view key, const Target& target, Node call);

// The level that a row's `level` column names.
Level level_of(const Row& row);

// "On Atlas A2, `torch.mode` runs on the host".
std::string on_chip(const Target& vendor, std::string_view subject, std::string_view problem);

// Reports each vendor's row for `api` from a table with the columns level, problem and remedy. Below `manual`, that
// is once per row.
void report_limit(Context& context, const Rule& rule, const Table& rows, std::string_view api, Node use);

// A finding of which the project keeps the first for each `cause`.
void report_once(Context& context, const Rule& rule, Level level, Node at, std::string cause, std::string message,
                 std::string remedy);

// Whether `node` is a whole dotted name that is read, rather than the start of one.
bool is_whole_name(Node node);

// Whether `name` is PyTorch's, a vendor's, or the support module's: where ported code takes its APIs from.
bool is_framework_name(std::string_view name);

}  // namespace offramp
