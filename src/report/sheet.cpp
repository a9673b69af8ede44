#include "report/sheet.h"

#include <fcntl.h>
#include <unistd.h>
#include <xlsxwriter.h>

#include <algorithm>
#include <format>

#include "util/files.h"
#include "util/printable.h"
#include "util/text.h"

namespace offramp {
namespace {

std::string csv_cell(const Sheet::Cell& cell) {
  if (const auto* number = std::get_if<int64_t>(&cell)) return std::to_string(*number);
  if (const auto* number = std::get_if<double>(&cell)) return std::format("{}", *number);
  if (const auto* truth = std::get_if<bool>(&cell)) return *truth ? "TRUE" : "FALSE";
  std::string text = printable(std::get<std::string>(cell));
  if (text.starts_with('\t') || trim(text).find_first_of("=+-@") == 0) text.insert(0, "'");
  return text.find_first_of(",;\t\"") == std::string::npos ? text : '"' + replace_all(text, "\"", "\"\"") + '"';
}

void fill_worksheet(lxw_worksheet* worksheet, const Sheet& sheet, lxw_format* bold) {
  // A cell holds 32,767 characters, and printable() makes at most four of a byte.
  constexpr size_t kLongestCell = 8000;
  constexpr size_t kWidestColumn = 70;
  const auto columns = static_cast<lxw_col_t>(sheet.rows.front().size());
  std::vector<size_t> widths(columns);
  for (lxw_row_t row = 0; row < sheet.rows.size(); ++row) {
    for (lxw_col_t column = 0; column < columns; ++column) {
      const Sheet::Cell& cell = sheet.rows[row].at(column);
      if (const auto* number = std::get_if<int64_t>(&cell)) {
        worksheet_write_number(worksheet, row, column, static_cast<double>(*number), nullptr);
      }
      if (const auto* number = std::get_if<double>(&cell))
        worksheet_write_number(worksheet, row, column, *number, nullptr);
      if (const auto* truth = std::get_if<bool>(&cell))
        worksheet_write_boolean(worksheet, row, column, *truth, nullptr);
      if (!std::holds_alternative<std::string>(cell)) continue;
      const std::string text = printable(std::string_view(std::get<std::string>(cell)).substr(0, kLongestCell));
      worksheet_write_string(worksheet, row, column, text.c_str(), row == 0 ? bold : nullptr);
      widths[column] = std::max(widths[column], std::min(text.size(), kWidestColumn));
    }
  }
  for (lxw_col_t column = 0; column < columns; ++column) {
    worksheet_set_column(worksheet, column, column, static_cast<double>(widths[column] + 4), nullptr);
  }
  worksheet_freeze_panes(worksheet, 1, 0);
  worksheet_autofilter(worksheet, 0, 0, sheet.rows.size() - 1, columns - 1);
}

// Returns 0 or an errno. The library prints its own account of a failure, which is kept off the terminal.
int close_quietly(lxw_workbook* workbook) {
  const int saved = dup(STDERR_FILENO);
  const int nowhere = open("/dev/null", O_WRONLY | O_CLOEXEC);
  dup2(nowhere, STDERR_FILENO);
  errno = EIO;
  const int code = workbook_close(workbook) == LXW_NO_ERROR ? 0 : errno;
  dup2(saved, STDERR_FILENO);
  close(nowhere);
  close(saved);
  return code;
}

}  // namespace

std::string format_csv(const Sheet& sheet) {
  std::string text;
  for (const auto& row : sheet.rows) {
    for (const Sheet::Cell& cell : row) text.append(csv_cell(cell)).append(&cell == &row.back() ? "\r\n" : ",");
  }
  return text;
}

void write_xlsx(const std::vector<Sheet>& sheets, const std::filesystem::path& file) {
  std::string folder = std::filesystem::absolute(file).parent_path();
  const std::filesystem::path temporary = temporary_in(folder);
  lxw_workbook_options options{.tmpdir = folder.data()};
  lxw_workbook* workbook = workbook_new_opt(temporary.c_str(), &options);
  // A fixed date makes the file the same from run to run. It is the first that a zip file can hold.
  constexpr time_t kNewYear1980 = 315532800;
  lxw_doc_properties properties{.created = kNewYear1980};
  workbook_set_properties(workbook, &properties);
  lxw_format* bold = workbook_add_format(workbook);
  format_set_bold(bold);
  for (const Sheet& sheet : sheets) fill_worksheet(workbook_add_worksheet(workbook, sheet.name.c_str()), sheet, bold);
  int code = close_quietly(workbook);
  if (code == 0 && std::rename(temporary.c_str(), file.c_str()) != 0) code = errno;
  if (code != 0) {
    unlink(temporary.c_str());
    fail_on_file("write", file, code);
  }
}

}  // namespace offramp
