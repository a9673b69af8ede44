#include "source/diff.h"

#include <algorithm>
#include <format>

#include "util/text.h"

namespace offramp {
namespace {

constexpr size_t kContextLines = 3;

// Old lines [first, past) give way to `added`.
struct ChangedLines {
  size_t first = 0;
  size_t past = 0;
  std::vector<std::string> added;
};

std::vector<std::string_view> lines_with_ends(std::string_view text) {
  std::vector<std::string_view> lines;
  while (!text.empty()) {
    lines.push_back(text.substr(0, std::min(text.find('\n'), text.size() - 1) + 1));
    text.remove_prefix(lines.back().size());
  }
  return lines;
}

std::vector<ChangedLines> changed_lines(std::string_view text, const std::vector<std::string_view>& lines,
                                        const std::vector<Edit>& edits) {
  const auto start_of = [&](size_t line) -> size_t {
    return line < lines.size() ? lines[line].data() - text.data() : text.size();
  };
  std::vector<ChangedLines> blocks;
  size_t line = 0;
  const auto advance_to = [&](size_t offset) {
    while (line + 1 < lines.size() && start_of(line + 1) <= offset) ++line;
    return line;
  };
  for (size_t next = 0; next < edits.size();) {
    ChangedLines block{.first = advance_to(edits[next].begin)};
    std::string after;
    size_t copied = start_of(block.first);
    do {
      const Edit& edit = edits[next++];
      after.append(text.substr(copied, edit.begin - copied)).append(edit.text);
      copied = edit.end;
      block.past = std::min(advance_to(copied) + 1, lines.size());
    } while (next < edits.size() && (edits[next].begin < start_of(block.past) || block.past == lines.size()));
    after.append(text.substr(copied, start_of(block.past) - copied));

    const std::vector<std::string_view> added = lines_with_ends(after);
    auto from = added.begin();
    auto to = added.end();
    for (; from != to && block.first < block.past && *from == lines[block.first]; ++from) ++block.first;
    for (; from != to && block.first < block.past && to[-1] == lines[block.past - 1]; --to) --block.past;
    block.added.assign(from, to);
    if (block.first < block.past || from != to) blocks.push_back(std::move(block));
  }
  return blocks;
}

std::string diff_name(std::string_view side, std::string_view path) {
  std::string name(side);
  for (const char c : path) {
    const auto byte = static_cast<unsigned char>(c);
    name += byte < ' ' || c == '"' || c == '\\' ? std::format("\\{:03o}", byte) : std::string(1, c);
  }
  if (name.size() != side.size() + path.size()) return '"' + name + '"';
  return name.contains(" ") ? name + "\t" : name;
}

}  // namespace

std::string unified_diff(std::string_view path, std::optional<std::string_view> before,
                         const std::vector<Edit>& edits) {
  const std::string_view text = before.value_or("");
  const std::vector<std::string_view> lines = lines_with_ends(text);
  const std::vector<ChangedLines> blocks = changed_lines(text, lines, edits);
  if (blocks.empty()) return "";
  std::string diff =
      std::format("--- {}\n+++ {}\n", before ? diff_name("a/", path) : "/dev/null", diff_name("b/", path));
  size_t shift = 0;  // lines gained so far, modulo 2^64
  for (size_t next = 0; next < blocks.size();) {
    std::string body;
    const auto put = [&](char mark, std::string_view line) {
      body.append(1, mark).append(line).append(line.ends_with('\n') ? "" : "\n\\ No newline at end of file\n");
    };
    const size_t first = blocks[next].first - std::min(blocks[next].first, kContextLines);
    const size_t new_first = first + shift;
    size_t line = first;
    do {
      const ChangedLines& block = blocks[next++];
      while (line < block.first) put(' ', lines[line++]);
      while (line < block.past) put('-', lines[line++]);
      for (const std::string& added : block.added) put('+', added);
      shift += block.added.size() - (block.past - block.first);
    } while (next < blocks.size() && blocks[next].first <= line + 2 * kContextLines);
    for (const size_t past = std::min(line + kContextLines, lines.size()); line < past;) put(' ', lines[line++]);
    const auto range = [](size_t from, size_t to) {
      return std::format("{},{}", from + (to > from ? 1 : 0), to - from);
    };
    diff += std::format("@@ -{} +{} @@\n{}", range(first, line), range(new_first, line + shift), body);
  }
  return diff;
}

}  // namespace offramp
