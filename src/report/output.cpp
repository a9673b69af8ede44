#include "report/output.h"

#include <unistd.h>

#include <cstdlib>

#include "report/formats.h"
#include "util/files.h"

namespace offramp {

void print_text(const Report& report, FILE* stream) {
  const char* no_colour = std::getenv("NO_COLOR");
  const bool colour = isatty(fileno(stream)) != 0 && (no_colour == nullptr || *no_colour == '\0');
  write_stream(stream, format_text(report, colour));
}

void write_report_files(const Report& report, const std::filesystem::path& folder) {
  make_folder(folder);
  write_file(folder / "report.json", format_json(report));
}

}  // namespace offramp
