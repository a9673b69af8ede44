// A Jupyter notebook's code as one text, and the way back from that text to the file.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "source/edits.h"

namespace offramp {

class Notebook {
 public:
  // A part of code() that is not Python.
  struct Magic {
    enum class Kind : uint8_t { Shell, Environment, Other };
    Kind kind;
    uint32_t begin;  // after the `!` or the magic's name
    uint32_t end;
  };

  struct Place {
    int file_line;
    int cell;  // from 1, among all cells
    int cell_line;
  };

  // Throws ConfigError.
  explicit Notebook(std::string_view json);

  // The code cells, with two line ends after each.
  [[nodiscard]] const std::string& code() const { return code_; }
  // The same with every magic blanked, so offsets agree.
  [[nodiscard]] const std::string& python() const { return python_; }
  [[nodiscard]] const std::vector<Magic>& magics() const { return magics_; }

  // Where a line of code() stands.
  [[nodiscard]] Place place(int line) const;
  // Settled edits of code() as settled edits of `json`. Only the source lines concerned differ.
  [[nodiscard]] std::vector<Edit> file_edits(const std::vector<Edit>& edits, std::string_view json) const;

 private:
  // One JSON string of a cell's source.
  struct Piece {
    uint32_t begin;  // in code()
    uint32_t file_begin;
    std::string line_break;  // what a line end becomes here
  };

  struct Cell {
    uint32_t python_begin;  // after a cell magic's line; past `end` if the cell is not Python
    uint32_t end;
  };

  void read_cell(uint32_t begin, uint32_t end);
  void read_line_magic(uint32_t line, uint32_t begin, uint32_t end);
  void blank(uint32_t begin, uint32_t end);
  [[nodiscard]] Edit within_a_cell(Edit edit) const;
  [[nodiscard]] const Piece& piece_at(uint32_t offset) const;

  std::string code_;
  std::string python_;
  std::vector<Magic> magics_;
  std::vector<Piece> pieces_;
  std::vector<Cell> cells_;
  std::vector<Place> places_;
};

}  // namespace offramp
