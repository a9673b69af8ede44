// What tree-sitter is shown of a file: a copy of the same length, so that offsets hold for the real bytes.
#pragma once

#include <string>
#include <string_view>

namespace offramp {

// Turns lone carriage returns into newlines, and text in a declared encoding other than UTF-8 into letters.
std::string grammar_view(std::string_view source);

// Respells the valid Python that the grammar rejects: a starred item in a tuple without brackets, a line inside
// brackets that is indented less than its statement, and `=` opening a format. Returns whether anything changed.
bool bridge_grammar_gaps(std::string& view);

}  // namespace offramp
