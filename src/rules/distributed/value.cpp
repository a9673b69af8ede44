#include "rules/distributed/value.h"

#include "util/text.h"

namespace offramp::ddp {
namespace {

using enum Extent;

Extent either_extent(Extent first, Extent second) {
  const auto [low, high] = std::minmax(first, second);
  if (low == high || low == Nothing) return high;
  if (low == Same && (high == Samples || high == Mean)) return high;
  return low == Count && high == Sum ? Sum : Unknown;
}

bool adds_up(Extent extent) { return extent == Count || extent == Sum; }

Extent product(Extent first, Extent second) {
  const auto [low, high] = std::minmax(first, second);
  if (low <= Same) return high;
  if (low == Sum && high == Inverse) return Mean;
  return low == Count && high == Mean ? Sum : Unknown;
}

}  // namespace

Value either(const Value& first, const Value& second) {
  if (first.items.size() != second.items.size() && !first.items.empty() && !second.items.empty()) {
    return either(flattened(first), flattened(second));
  }
  Value value = first;
  value.extent = either_extent(first.extent, second.extent);
  value.traits |= second.traits;
  value.of_step = first.of_step && second.of_step;
  value.objects.insert(second.objects.begin(), second.objects.end());
  value.models.insert(second.models.begin(), second.models.end());
  if (value.library.empty()) value.library = second.library;
  if (value.text != second.text) value.text = {};
  if (first.iterated != second.iterated && !first.objects.empty() && !second.objects.empty()) value.traits |= kTwoWays;
  if (!value.iterated) std::tie(value.iterated, value.enumerated) = std::pair(second.iterated, second.enumerated);
  if (first.items.empty()) value.items = second.items;
  for (size_t i = 0; i < std::min(first.items.size(), second.items.size()); ++i) {
    value.items[i] = either(first.items[i], second.items[i]);
    if (first.items[i].key != second.items[i].key) value.items[i].key = {};
  }
  return value;
}

void merge(Variables& into, const Variables& other) {
  for (const auto& [name, value] : other) {
    const auto [entry, fresh] = into.emplace(name, value);
    if (!fresh) entry->second = either(entry->second, value);
  }
}

Value flattened(const Value& value) {
  Value flat = value;
  flat.items.clear();
  for (const Value& item : value.items) flat = either(flat, flattened(item));
  return flat;
}

Value arithmetic(const Value& left, std::string_view operation, const Value& right) {
  Value value{.extent = Unknown, .traits = static_cast<uint8_t>(left.traits | right.traits), .models = left.models};
  value.models.insert(right.models.begin(), right.models.end());
  const auto [low, high] = std::minmax(left.extent, right.extent);
  if (high <= Same) {
    value.extent = Same;
  } else if (high == Unknown) {
    value.extent = Unknown;
  } else if (low == Samples || high == Samples) {
    // A row that is scaled or shifted by a figure of the batch depends on the other rows.
    if (high != Samples) value.traits |= high == Inverse || (high == Count && operation == "/") ? kCoupled : kInexact;
    value.extent = Samples;
  } else if (one_of(operation, {"+", "-"})) {
    value.extent = either_extent(low, high);
    if (value.extent == Unknown) value.traits |= kCoupled;
  } else if (operation == "*") {
    value.extent = product(low, high);
  } else if (operation == "/" && right.is_whole()) {
    value.extent = left.extent;
  } else if (operation == "/" && left.is_whole() && right.extent == Count && !right.has(kCollated)) {
    value.extent = Inverse;
  } else if (operation == "/" && adds_up(left.extent) && adds_up(right.extent)) {
    value.extent = Mean;
    if (right.extent == Sum || right.has(kCollated)) value.traits |= kInexact;
  }
  return value;
}

}  // namespace offramp::ddp
