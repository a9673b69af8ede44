#include "source/grammar_view.h"

#include <algorithm>

#include "util/text.h"

namespace offramp {
namespace {

// The encoding that a comment on the first two lines declares (PEP 263), in lower case without punctuation.
std::string declared_encoding(std::string_view source) {
  const size_t first_end = source.find('\n');
  const size_t second_end = first_end == std::string_view::npos ? first_end : source.find('\n', first_end + 1);
  for (const std::string_view line : split(source.substr(0, second_end), '\n')) {
    const size_t at = std::min(line.find("coding:"), line.find("coding="));
    if (at == std::string_view::npos || !trim(line).starts_with('#')) continue;
    const std::string_view rest = trim(line.substr(at + std::string_view("coding:").size()));
    return replace_all(replace_all(lower(rest.substr(0, rest.find_first_of(" \t;"))), "-", ""), "_", "");
  }
  return "utf8";
}

void mask_encoded_text(std::string& view, std::string_view encoding) {
  // In these, the second byte of a character may look like a backslash or a bracket.
  const bool shift_jis = one_of(encoding, {"shiftjis", "sjis", "cp932"});
  const bool pairs = shift_jis || one_of(encoding, {"gbk", "gb18030", "cp936", "big5", "cp950", "cp949"});
  for (size_t at = 0; at < view.size(); ++at) {
    const auto byte = static_cast<unsigned char>(view[at]);
    if (byte < 0x80) continue;
    view[at] = 'x';
    const bool single = shift_jis && byte >= 0xA1 && byte <= 0xDF;
    if (pairs && !single && at + 1 < view.size() && view[at + 1] != '\n') view[++at] = 'x';
  }
}

// The offset after the string that opens at `at`. Blanks each `=` that opens a format.
size_t skip_string(std::string& view, size_t at) {
  const std::string triple(3, view[at]);
  const std::string quote = view.compare(at, 3, triple) == 0 ? triple : triple.substr(2);
  for (at += quote.size(); at < view.size() && view.compare(at, quote.size(), quote) != 0; ++at) {
    if (view[at] == '\n' && quote.size() == 1) return at;
    if (view[at] == '=' && view[at - 1] == ':') view[at] = '>';
    if (view[at] == '\\') ++at;
  }
  return at + quote.size();
}

bool starts_an_item(std::string_view before) {
  before = before.substr(0, before.find_last_not_of(" \t") + 1);
  return before.ends_with(',') || before.ends_with('=') || before.ends_with("return") || before.ends_with("yield") ||
         before.ends_with(" in");
}

}  // namespace

std::string grammar_view(std::string_view source) {
  std::string view = with_line_feeds(std::string(source));
  const std::string encoding = declared_encoding(view);
  if (!encoding.starts_with("utf8")) mask_encoded_text(view, encoding);
  return view;
}

bool bridge_grammar_gaps(std::string& view) {
  const std::string before = view;
  int depth = 0;
  for (size_t at = 0; at < view.size();) {
    char& c = view[at];
    if (c == '"' || c == '\'') {
      at = skip_string(view, at);
    } else if (c == '#') {
      for (; at < view.size() && view[at] != '\n'; ++at) {
        if (depth > 0) view[at] = ' ';
      }
    } else {
      if (std::string_view("([{").contains({&c, 1})) ++depth;
      if (std::string_view(")]}").contains({&c, 1})) --depth;
      if (depth > 0 && (c == '\n' || c == '\r' || c == '\\')) c = ' ';
      const bool starred = c == '*' && (view[at + 1] == '[' || view[at + 1] == '(' || view[at + 1] == '{');
      if (starred && depth == 0 && starts_an_item(std::string_view(view).substr(0, at))) c = '+';
      ++at;
    }
  }
  return view != before;
}

}  // namespace offramp
