#include "targets/operators.h"

#include "util/text.h"

namespace offramp {

std::string_view operator_exception(const Row& op, std::string_view condition) {
  for (const std::string_view exception : op.list("except")) {
    const auto sides = split(exception, '=');
    if (sides.front() == condition) return sides.back();
  }
  return {};
}

std::string_view operator_status(const Row& op, const Target& target) {
  std::string_view status = operator_exception(op, target.chip->key());
  if (status.empty() && target.mode == Mode::Lazy) status = operator_exception(op, "lazy");
  return status.empty() ? op["status"] : status;
}

std::vector<std::string_view> operator_dtypes(const Row& op, const Target& target) {
  std::vector<std::string_view> dtypes;
  for (const std::string_view item : op.list("dtypes")) {
    const auto sides = split(item, '=');
    if (sides.size() == 1 || sides.front() == target.chip->key()) dtypes.push_back(sides.back());
  }
  return dtypes;
}

}  // namespace offramp
