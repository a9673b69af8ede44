#include "report/output.h"

#include <unistd.h>

#include <cstdlib>

#include "report/formats.h"
#include "report/sheet.h"
#include "util/files.h"
#include "util/printable.h"
#include "util/text.h"

namespace offramp {
namespace {

Sheet findings_sheet(const Report& report) {
  Sheet sheet{"Findings", {{"rule", "level", "path", "line", "column", "message", "remedy", "source"}}};
  for (const Finding& f : report.findings) {
    sheet.rows.push_back({f.rule, std::string(level_name(f.level)), f.path, f.line, f.column, f.message, f.remedy,
                          std::string(trim(f.snippet))});
  }
  return sheet;
}

Sheet summary_sheet(const Report& report) {
  Sheet sheet{"Summary", {{"item", "value"}, {"verdict", report.headline()}}};
  for (const Level level : kLevels) sheet.rows.push_back({std::string(level_name(level)), report.count(level)});
  for (const std::string& note : report.notes) sheet.rows.push_back({"note", note});
  return sheet;
}

Sheet api_sheet(const Report& report) {
  Sheet sheet{"APIs", {{"api", "release", "status", "uses"}}};
  for (const auto& [api, uses] : report.apis) sheet.rows.push_back({api[0], api[1], api[2], uses});
  return sheet;
}

}  // namespace

void print_text(const Report& report, FILE* stream) {
  const char* no_colour = std::getenv("NO_COLOR");
  const bool colour = isatty(fileno(stream)) != 0 && (no_colour == nullptr || *no_colour == '\0');
  write_stream(stream, format_text(report, colour));
}

void print_diff(std::string_view diff, FILE* stream) {
  write_stream(stream, isatty(fileno(stream)) != 0 ? printable_lines(diff) : diff);
}

void write_report_files(const Report& report, const std::filesystem::path& folder) {
  make_folder(folder);
  write_file(folder / "report.json", format_json(report));
  write_file(folder / "report.html", format_html(report));
  std::vector<Sheet> sheets;
  sheets.push_back(findings_sheet(report));
  sheets.push_back(summary_sheet(report));
  if (!report.apis.empty()) sheets.push_back(api_sheet(report));
  write_file(folder / "report.csv", format_csv(sheets.front()));
  write_xlsx(sheets, folder / "report.xlsx");
}

}  // namespace offramp
