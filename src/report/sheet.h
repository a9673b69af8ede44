// Tables for a spreadsheet, in which text never becomes a formula.
#pragma once

#include <filesystem>
#include <string>
#include <variant>
#include <vector>

namespace offramp {

struct Sheet {
  using Cell = std::variant<int64_t, std::string, double, bool>;

  std::string name;
  std::vector<std::vector<Cell>> rows;  // the first is the header
};

std::string format_csv(const Sheet& sheet);

// The file is whole, old or new. Throws Error.
void write_xlsx(const std::vector<Sheet>& sheets, const std::filesystem::path& file);

}  // namespace offramp
