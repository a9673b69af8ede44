// Collects what is wrong with a rank table. For the checks alone.
#pragma once

#include <unordered_map>

#include "cluster/devices.h"
#include "cluster/rank_table.h"
#include "source/lines.h"

namespace offramp {

class TableFaults {
 public:
  TableFaults(const RankTable& checked, std::string_view chip) : table(checked), limits(chip), lines_(checked.text) {}

  // The message follows the field's full name, such as `server_list[0].device[1].rank_id`.
  void add(const JsonNode& field, std::string_view message, std::string remedy, Level level = Level::Manual);
  void add_at(uint32_t offset, std::string message, std::string remedy, Level level = Level::Manual);

  // Values that may stand only once, each with the field that has it.
  using Taken = std::unordered_map<std::string, const JsonNode*>;
  // Reports the field if an earlier one took `value`. A missing field or an empty value is passed over.
  void claim(Taken& taken, const JsonNode* field, const std::string& value, const char* remedy);

  [[nodiscard]] int line(const JsonNode& field) const { return lines_.line(field.offset); }

  const RankTable& table;
  const ServerLimits limits;
  std::vector<Finding> findings;

 private:
  [[nodiscard]] std::string full_name(const JsonNode& field) const;

  Lines lines_;
};

// Each field by itself, against data/ascend/rank-table.tsv.
void check_table_fields(TableFaults& faults);
// How the fields fit together.
void check_table_relations(TableFaults& faults);

}  // namespace offramp
