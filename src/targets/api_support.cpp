#include "targets/api_support.h"

#include <algorithm>
#include <format>

#include "targets/operators.h"
#include "util/text.h"

namespace offramp {
namespace {

using Grade = ApiSupport::Grade;

const Table& operators_of(const Target& vendor) {
  if (vendor.vendor == Vendor::Ascend) {
    static const Table& ascend = vendor.data("operators");
    return ascend;
  }
  static const Table& gaudi = vendor.data("operators");
  return gaudi;
}

bool lacks_dtype(const Row& op, const Target& vendor, std::string_view dtype) {
  if (op.lists("unlisted", dtype)) return true;
  const auto listed = operator_dtypes(op, vendor);
  const std::string_view stored = dtype == "float64" ? "float32" : dtype == "bool" ? "int8" : dtype;
  return !listed.empty() && !std::ranges::contains(listed, stored);
}

Grade grade_of(const Row& op, const Target& vendor, std::string_view dtype) {
  const std::string_view status = operator_status(op, vendor);
  if (status == "missing") return Grade::Missing;
  if (status == "fallback") return Grade::Host;
  if (!dtype.empty() && lacks_dtype(op, vendor, dtype)) return Grade::OtherDtype;
  const bool unlisted = !op["unlisted"].empty() && op.lists("unlisted", vendor.torch.text());
  return unlisted ? Grade::OtherRelease : Grade::Fine;
}

}  // namespace

const Row* find_api(std::string_view name) {
  static const Table& apis = table("torch/apis");
  return apis.find(name);
}

ApiSupport api_support(const Row& api, const Target& vendor, std::string_view dtype) {
  ApiSupport worst;
  const auto names = api.list("operators");
  if (names.empty()) return worst;
  const Table& operators = operators_of(vendor);
  // A vendor may have a kernel for what PyTorch would rewrite into other operators.
  const Row* whole = operators.find(api.key().substr(api.key().rfind('.') + 1));
  if (whole != nullptr && operator_status(*whole, vendor) == "native" && !api.key().contains("linalg")) {
    return {grade_of(*whole, vendor, dtype), whole};
  }
  for (const std::string_view name : names) {
    const Row* op = operators.find(name);
    if (op == nullptr) continue;
    // Of several operators, it is not known which gets the input as it is.
    const Grade grade = grade_of(*op, vendor, names.size() == 1 ? dtype : "");
    if (worst.op == nullptr || grade > worst.grade) worst = {grade, op};
  }
  return worst;
}

std::string describe_support(const ApiSupport& support, const Target& vendor, std::string_view dtype) {
  const std::string_view op = support.op != nullptr ? support.op->key() : "";
  const bool gaudi = vendor.vendor == Vendor::Gaudi;
  switch (support.grade) {
    case Grade::Missing:
      return std::format("raises: aten::{} has no kernel", op);
    case Grade::Host:
      return std::format("runs on the host: aten::{} has no kernel{}", op, gaudi ? " in bridge 1.19" : "");
    case Grade::OtherDtype:
      return gaudi ? std::format("runs on the host for {}: aten::{} takes {}", dtype, op,
                                 join(operator_dtypes(*support.op, vendor), ", "))
                   : std::format("is not listed for {} by Huawei", dtype);
    case Grade::OtherRelease:
      return std::format("is marked unsupported with PyTorch {} by Huawei", vendor.torch.text());
    default:
      return support.op != nullptr ? "runs on the device" : "has no known limit";
  }
}

}  // namespace offramp
