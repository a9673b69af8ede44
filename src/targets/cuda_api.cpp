#include "targets/cuda_api.h"

#include <algorithm>
#include <array>

namespace offramp {
namespace {

// Ascend's, Gaudi's, and what holds for both.
const std::array<const Table*, 3>& cuda_api_tables() {
  static const std::array tables = {&table("ascend/cuda-api"), &table("gaudi/cuda-api"), &table("torch/cuda-api")};
  return tables;
}

bool condition_holds(const Target& target, std::string_view condition, const UseTest& holds) {
  if (condition.starts_with(">=")) {
    const auto vendors = target.vendors();
    const TorchVersion oldest = TorchVersion::parse(condition.substr(2));
    return std::ranges::all_of(vendors, [&](const Target* vendor) { return vendor->torch >= oldest; });
  }
  if (condition.starts_with("!=")) return target.torch != TorchVersion::parse(condition.substr(2));
  if (condition.starts_with('<')) return target.torch < TorchVersion::parse(condition.substr(1));
  if (condition == "lazy") return target.mode == Mode::Lazy;
  return condition == target.name() || holds(condition);
}

// The rows of one key follow each other.
const Row* first_that_holds(const Table& rows, std::string_view key, const Target& target, const UseTest& holds) {
  const Row* end = rows.rows().data() + rows.rows().size();
  for (const Row* row = rows.find(key); row != nullptr && row != end && row->key() == key; ++row) {
    const auto conditions = row->list("when");
    const auto met = [&](std::string_view condition) { return condition_holds(target, condition, holds); };
    if (std::ranges::all_of(conditions, met)) return row;
  }
  return nullptr;
}

}  // namespace

const Row* find_cuda_api(const Target& target, std::string_view api, const UseTest& holds) {
  if (target.vendor == Vendor::Portable) return first_that_holds(target.data("cuda-api"), api, target, holds);
  const auto& [ascend, gaudi, common] = cuda_api_tables();
  const Row* row = first_that_holds(target.vendor == Vendor::Ascend ? *ascend : *gaudi, api, target, holds);
  return row != nullptr ? row : first_that_holds(*common, api, target, holds);
}

bool is_listed_cuda_api(std::string_view api) {
  const auto& tables = cuda_api_tables();
  return std::ranges::any_of(tables, [&](const Table* rows) { return rows->find(api) != nullptr; });
}

bool is_listed_cuda_member(std::string_view name) {
  static const std::vector<std::string_view> members = [] {
    std::vector<std::string_view> names;
    for (const Table* rows : cuda_api_tables()) {
      for (const Row& row : rows->rows()) {
        if (row.key().starts_with('.')) names.push_back(row.key().substr(1));
      }
    }
    return names;
  }();
  return std::ranges::contains(members, name);
}

bool is_known_torch_name(std::string_view api) {
  return is_listed_cuda_api(api) || table("torch/device-arguments").find(api) != nullptr ||
         table("torch/results").find(api) != nullptr;
}

const Row* find_row(const Table& rows, std::string_view key, const Target& target, const UseTest& holds) {
  return first_that_holds(rows, key, target, holds);
}

bool has_quirk(const Target& target, std::string_view quirk) {
  static const Table& quirks = table("quirks");
  return first_that_holds(quirks, quirk, target, [](std::string_view) { return false; }) != nullptr;
}

}  // namespace offramp
