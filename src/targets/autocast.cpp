#include "targets/autocast.h"

#include <set>

namespace offramp {

std::map<std::string_view, std::vector<std::string_view>> autocast_differences(const Target& vendor) {
  const Table& cuda = table("torch/autocast");
  const Table& own = vendor.data("autocast");
  std::set<std::string_view> operators;
  for (const Table* list : {&cuda, &own}) {
    for (const Row& row : list->rows()) operators.insert(row.key());
  }
  std::map<std::string_view, std::vector<std::string_view>> differences;
  for (const std::string_view op : operators) {
    const auto policy = [&](const Table& list) { return list.find(op) != nullptr ? (*list.find(op))["policy"] : ""; };
    const std::string_view before = policy(cuda);
    const std::string_view after = policy(own);
    // CUDA refuses the same operator, outside its lists.
    if (before == after || op.starts_with('_') || after == "refused") continue;
    if (after.starts_with("lower")) {
      differences["lowers"].push_back(op);
    } else if (after == "float32") {
      differences["raises to float32"].push_back(op);
    } else if (before != "widest" && !before.empty()) {
      differences[before == "lower" ? "does not lower" : "does not raise to float32"].push_back(op);
    }
  }
  return differences;
}

}  // namespace offramp
