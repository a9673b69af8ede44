// A tab-separated table under data/. See data/README.md for the format.
#pragma once

#include <string_view>
#include <unordered_map>
#include <vector>

namespace offramp {

class Table;

class Row {
 public:
  Row(const Table& table, size_t first_cell) : table_(&table), first_cell_(first_cell) {}
  [[nodiscard]] std::string_view key() const;
  // The cell, with `-` read as empty. Throws std::logic_error if the table has no such column.
  std::string_view operator[](std::string_view column) const;
  // The cell's comma-separated items.
  [[nodiscard]] std::vector<std::string_view> list(std::string_view column) const;
  [[nodiscard]] bool lists(std::string_view column, std::string_view item) const;

 private:
  const Table* table_;
  size_t first_cell_;
};

class Table {
 public:
  explicit Table(std::string_view text);
  Table(const Table&) = delete;
  Table& operator=(const Table&) = delete;

  [[nodiscard]] const std::vector<std::string_view>& columns() const { return columns_; }
  [[nodiscard]] const std::vector<Row>& rows() const { return rows_; }
  // The first row whose first cell is `key`, or null.
  [[nodiscard]] const Row* find(std::string_view key) const;

 private:
  friend class Row;
  std::vector<std::string_view> columns_;
  std::vector<std::string_view> cells_;
  std::vector<Row> rows_;
  std::unordered_map<std::string_view, size_t> index_;
};

// data/<name>.tsv, such as table("ascend/environment"). Parsed on first use. It takes a lock, so keep the reference.
const Table& table(std::string_view name);

}  // namespace offramp
