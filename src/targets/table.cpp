#include "targets/table.h"

#include <algorithm>
#include <format>
#include <map>
#include <mutex>
#include <stdexcept>
#include <string>

#include "util/embedded.h"
#include "util/text.h"

namespace offramp {

std::string_view Row::key() const { return table_->cells_[first_cell_]; }

std::string_view Row::operator[](std::string_view column) const {
  const auto& columns = table_->columns_;
  const auto found = std::ranges::find(columns, column);
  if (found == columns.end()) throw std::logic_error(std::format("row {} has no column {}", key(), column));
  const std::string_view cell = table_->cells_[first_cell_ + (found - columns.begin())];
  return cell == "-" ? std::string_view() : cell;
}

std::vector<std::string_view> Row::list(std::string_view column) const {
  const std::string_view cell = (*this)[column];
  return cell.empty() ? std::vector<std::string_view>() : split(cell, ',');
}

bool Row::lists(std::string_view column, std::string_view item) const {
  const auto items = list(column);
  return std::ranges::contains(items, item);
}

Table::Table(std::string_view text) {
  for (const std::string_view line : split(text, '\n')) {
    if (line.empty() || line.starts_with('#')) continue;
    auto cells = split(line, '\t');
    if (columns_.empty()) {
      columns_ = std::move(cells);
      continue;
    }
    if (cells.size() != columns_.size()) throw std::logic_error(std::format("wrong number of cells in: {}", line));
    index_.emplace(cells.front(), rows_.size());
    rows_.emplace_back(*this, cells_.size());
    cells_.insert(cells_.end(), cells.begin(), cells.end());
  }
}

const Row* Table::find(std::string_view key) const {
  const auto found = index_.find(key);
  return found == index_.end() ? nullptr : &rows_[found->second];
}

const Table& table(std::string_view name) {
  static std::mutex mutex;
  static std::map<std::string, Table, std::less<>> tables;
  const std::scoped_lock lock(mutex);
  if (const auto found = tables.find(name); found != tables.end()) return found->second;
  return tables.emplace(name, embedded(std::format("data/{}.tsv", name))).first->second;
}

}  // namespace offramp
