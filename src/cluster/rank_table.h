// HCCL's rank table: which device of which server has which rank.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "cluster/json_tree.h"
#include "report/finding.h"

namespace offramp {

struct RankTable {
  std::string path;  // as the user wrote it
  std::string text;
  JsonNode root;

  // Both throw Error if it is not a rank table, or is of version 2.0.
  static RankTable read(const std::filesystem::path& path);
  static RankTable parse(std::string path, std::string text);

  // "1.0", "1.2" or "groups": the column of data/ascend/rank-table.tsv that applies.
  [[nodiscard]] std::string_view layout() const;
  // `chosen`, or if that is empty the default chip, or else the one that reads this layout.
  [[nodiscard]] std::string chip(const std::string& chosen) const;
};

// A `manual` finding for each fault, and a `review` for what is only doubtful, in the order of the text.
std::vector<Finding> check_rank_table(const RankTable& table, const std::string& chosen_chip);

// Throws Error with the first fault, if there is one.
void require_sound(const RankTable& table, const std::string& chosen_chip);

}  // namespace offramp
