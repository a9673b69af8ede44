#include "source/notebook.h"

#include <algorithm>
#include <format>
#include <map>
#include <set>

#include "source/config.h"
#include "source/lines.h"
#include "util/text.h"

namespace offramp {
namespace {

// The offset of the line end that closes the Python statement at `at`: brackets, strings and backslashes continue it.
size_t statement_end(std::string_view code, size_t at) {
  for (int depth = 0; at < code.size() && (code[at] != '\n' || depth > 0); ++at) {
    const char c = code[at];
    if (c == '#') {
      at = std::min(code.find('\n', at), code.size()) - 1;
    } else if (c == '\\') {
      at += code.substr(at + 1).starts_with("\r\n") ? 2 : 1;
    } else if (c == '"' || c == '\'') {
      const std::string quote(code.substr(at, 3) == std::string(3, c) ? 3 : 1, c);
      at += quote.size();
      while (at < code.size() && !code.substr(at).starts_with(quote)) at += code[at] == '\\' ? 2 : 1;
      at += quote.size() - 1;
    } else {
      depth += c == '(' || c == '[' || c == '{' ? 1 : c == ')' || c == ']' || c == '}' ? -1 : 0;
    }
  }
  return std::min(at, code.size());
}

size_t magic_end(std::string_view code, size_t at) {
  size_t end = code.find('\n', at);
  while (end != std::string_view::npos && trim(code.substr(at, end - at)).ends_with('\\')) {
    at = end + 1;
    end = code.find('\n', at);
  }
  return std::min(end, code.size());
}

std::string_view first_word(std::string_view text) { return text.substr(0, text.find_first_of(" \t\r\n")); }

// Where a magic starts in a line that has no indentation: `!ls`, `%time f()`, `x = !ls`, `pip install x` or `f?`.
size_t magic_start(std::string_view line) {
  constexpr std::string_view kNameCharacters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_., ";
  if (line.find_first_of("!%?") == 0 || line.starts_with("pip install ") || line.starts_with("conda install "))
    return 0;
  const size_t past_names = std::min(line.find_first_not_of(kNameCharacters), line.size());
  if (one_of(trim(line.substr(past_names)), {"?", "??"})) return 0;
  if (!line.substr(past_names).starts_with('=')) return std::string_view::npos;
  const size_t value = line.find_first_not_of(' ', past_names + 1);
  return value == line.find_first_of("!%", past_names) ? value : std::string_view::npos;
}

// How many bytes a JSON string spends on its next character, and how many that character has in UTF-8.
std::pair<uint32_t, uint32_t> escape_sizes(std::string_view written) {
  if (!written.starts_with("\\u")) return {written.starts_with('\\') ? 2 : 1, 1};
  const int code = std::stoi(std::string(written.substr(2, 4)), nullptr, 16);
  if (code >= 0xD800 && code < 0xDC00) return {12, 4};
  return {6, code < 0x80 ? 1 : code < 0x800 ? 2 : 3};
}

std::string json_escaped(std::string_view text, std::string_view line_break) {
  std::string escaped;
  for (const char c : text) {
    if (c == '\n') {
      escaped += line_break;
    } else if (c == '"' || c == '\\' || c == '\t' || c == '\r') {
      escaped += {'\\', c == '\t' ? 't' : c == '\r' ? 'r' : c};
    } else {
      escaped += static_cast<unsigned char>(c) < ' ' ? std::format("\\u{:04x}", int{c}) : std::string(1, c);
    }
  }
  return escaped;
}

}  // namespace

Notebook::Notebook(std::string_view json) {
  std::set<int> code_cells;
  std::map<int, std::vector<ConfigValue>> sources;
  bool is_python = true;
  visit_json(json, [&](const ConfigValue& value) {
    if (value.path.size() < 3 || value.path.size() > 4) return;
    const std::string key = value.dotted_key();
    if (key == "metadata.kernelspec.language") is_python = lower(value.text).starts_with("python");
    if (key == "cells.cell_type" && value.text == "code") code_cells.insert(value.path[1].index);
    if (key == "cells.source" && json[value.end] == '"') sources[value.path[1].index].push_back(value);
  });
  if (!json.contains("\"cells\"") || (sources.empty() && json.contains("\"worksheets\"")))
    throw ConfigError("not a notebook of format 4", 0);
  if (!is_python) return;
  const Lines file_lines(json);
  for (const auto& [index, strings] : sources) {
    if (!code_cells.contains(index)) continue;
    const uint32_t begin = code_.size();
    Place place{.cell = index + 1};
    for (const ConfigValue& string : strings) {
      // In a list, a new line is a new item, laid out like this one.
      const size_t gap = json.find_last_not_of(" \t\r\n", string.begin - 2) + 1;
      const std::string line_break =
          string.path.back().is_item() ? std::format("\\n\",{}", json.substr(gap, string.begin - gap)) : "\\n";
      pieces_.push_back({static_cast<uint32_t>(code_.size()), string.begin, line_break});
      code_ += string.text;
      place.file_line = file_lines.line(string.begin);
      for (auto ends = std::ranges::count(string.text, '\n'); ends > 0; --ends) {
        ++place.cell_line;
        places_.push_back(place);
      }
    }
    ++place.cell_line;
    places_.insert(places_.end(), 2, place);
    code_ += "\n\n";
    python_.append(code_, begin);
    read_cell(begin, code_.size() - 2);
  }
}

void Notebook::read_cell(uint32_t begin, uint32_t end) {
  const std::string_view code = std::string_view(code_).substr(0, end);
  Cell& cell = cells_.emplace_back(Cell{begin, end});
  if (const std::string_view text = trim(code.substr(begin)); text.starts_with("%%")) {
    const uint32_t body = std::min<size_t>(code.find('\n', text.data() - code.data()), end);
    cell.python_begin = body + 1;
    if (!one_of(first_word(text), {"%%time", "%%timeit", "%%capture", "%%prun"})) {
      const std::string_view header = trim(code.substr(begin, body - begin));
      const bool shell = one_of(first_word(text), {"%%bash", "%%sh", "%%shell"}) || header.ends_with("sh");
      magics_.push_back({shell ? Magic::Kind::Shell : Magic::Kind::Other, body, end});
      cell.python_begin = end + 2;
    }
    blank(begin, std::min(cell.python_begin, end));
  }
  for (size_t line = cell.python_begin; line < end;) {
    const size_t start = std::min(code.find_first_not_of(" \t", line), code.size());
    const size_t magic = magic_start(code.substr(start, code.find('\n', start) - start));
    const size_t past = magic == std::string_view::npos ? statement_end(code, start) : magic_end(code, start);
    if (magic != std::string_view::npos) read_line_magic(line, start + magic, past);
    line = past + 1;
  }
}

void Notebook::read_line_magic(uint32_t line, uint32_t begin, uint32_t end) {
  const std::string_view text = std::string_view(code_).substr(begin, end - begin);
  const std::string_view name = first_word(text);
  const uint32_t rest = begin + name.size();
  const std::string_view arguments = trim(text.substr(name.size()));
  const bool assigned = !trim(std::string_view(code_).substr(line, begin - line)).empty();
  if (one_of(name, {"%time", "%timeit"}) && !arguments.empty() && !arguments.starts_with('-')) {
    // What is timed is Python, and must not look indented.
    blank(begin, rest);
    if (!assigned) python_.replace(begin, 2, "_;");
    return;
  }
  if (one_of(name, {"%env", "%set_env"})) {
    magics_.push_back({Magic::Kind::Environment, rest, end});
  } else if (name.starts_with('!') || one_of(name, {"%pip", "%conda", "%run", "pip", "conda"})) {
    magics_.push_back({Magic::Kind::Shell, begin + static_cast<uint32_t>(text.find_first_of("!%") == 0), end});
  } else {
    magics_.push_back({Magic::Kind::Other, rest, end});
  }
  blank(begin, end);
  // A block or an assignment needs something in the magic's place.
  if (begin > line) python_[begin] = '_';
}

void Notebook::blank(uint32_t begin, uint32_t end) {
  const auto is_text = [](char c) { return c != '\n' && c != '\r'; };
  std::replace_if(python_.begin() + begin, python_.begin() + end, is_text, ' ');
}

Notebook::Place Notebook::place(int line) const {
  return places_.empty() ? Place{1, 1, 1} : places_[std::min<size_t>(line, places_.size()) - 1];
}

// The line ends between cells are not in the file, and a cell magic must stay its cell's first line.
Edit Notebook::within_a_cell(Edit edit) const {
  auto cell = std::partition_point(cells_.begin(), cells_.end() - 1, [&](auto c) { return c.end + 1 < edit.begin; });
  if (edit.begin == edit.end && edit.text.ends_with('\n') && edit.begin < cell->python_begin) {
    while (cell->python_begin > cell->end && cell + 1 != cells_.end()) ++cell;
    edit.begin = edit.end = cell->python_begin;
  }
  if (edit.end > cell->end && edit.text.ends_with('\n')) {
    edit.text.resize(edit.text.size() - (edit.text.ends_with("\r\n") ? 2 : 1));
    if (edit.begin > cell->end) edit.text.insert(0, "\n");
  }
  edit.begin = std::min(edit.begin, cell->end);
  edit.end = std::min(edit.end, cell->end);
  return edit;
}

const Notebook::Piece& Notebook::piece_at(uint32_t offset) const {
  return std::partition_point(pieces_.begin(), pieces_.end(), [&](const Piece& p) { return p.begin <= offset; })[-1];
}

std::vector<Edit> Notebook::file_edits(const std::vector<Edit>& edits, std::string_view json) const {
  uint32_t reached = 0;
  uint32_t written = 0;
  const auto file_offset = [&](uint32_t offset) {
    if (const Piece& piece = piece_at(offset); written == 0 || reached <= piece.begin || reached > offset) {
      reached = piece.begin;
      written = piece.file_begin;
    }
    while (reached < offset) {
      const auto [in_file, in_code] = escape_sizes(json.substr(written));
      written += in_file;
      reached += in_code;
    }
    return written;
  };
  std::vector<Edit> mapped;
  for (const Edit& original : edits) {
    const Edit edit = within_a_cell(original);
    const uint32_t begin = file_offset(edit.begin);
    mapped.push_back({begin, file_offset(edit.end), json_escaped(edit.text, piece_at(edit.begin).line_break),
                      static_cast<int>(mapped.size())});
  }
  settle_edits(mapped);
  return mapped;
}

}  // namespace offramp
