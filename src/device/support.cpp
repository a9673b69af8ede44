#include "device/support.h"

#include "device/events.h"
#include "device/observer.h"

namespace offramp::device {
namespace {

bool admits(const OperatorFacts& facts, c10::ScalarType dtype) {
  if (facts.dtypes.empty() || dtype == c10::ScalarType::Undefined) return true;
  if (dtype == c10::kDouble) dtype = c10::kFloat;
  if (dtype == c10::kLong && chip().narrow_int64) dtype = c10::kInt;
  return lists(facts.dtypes, dtype_name(dtype)) || (dtype == c10::kBool && lists(facts.dtypes, "int8"));
}

}  // namespace

void check_operator(std::string_view name, const OperatorFacts& facts, Status status, c10::ScalarType first) {
  if (facts.jit_falls_back && chip().jit_compile) status = Status::Fallback;
  const bool runs = status == Status::Native || status == Status::Composite;
  if ((runs && admits(facts, first)) || inside_native_operator()) {
    count_device_operator(name);
    return;
  }
  leave_uncounted();
  const std::string_view own = short_name(name);
  if (runs) {
    record("fallback", called_name(name), std::string(own).append(" on ").append(dtype_name(first)));
  } else {
    record(status == Status::Missing ? "missing-operator" : "fallback", called_name(name), own);
  }
}

void check_dtype(std::string_view name, const OperatorFacts& facts, c10::ScalarType dtype) {
  if (dtype == c10::kFloat || dtype == c10::kLong) return;
  if (lists(chip().missing_dtypes, dtype_name(dtype))) {
    record("missing-dtype", dtype_name(dtype));
  } else if (lists(facts.unlisted, dtype_name(dtype))) {
    record("unlisted-dtype", called_name(name), dtype_name(dtype));
  }
}

void narrow_values(std::string_view name, const at::Tensor& host) {
  if (!chip().is_gaudi() || host.is_sparse() || host._is_zerotensor()) return;
  if (host.scalar_type() == c10::kDouble) {
    record("float64-stored", "");
    host.copy_(host.to(c10::kFloat));
  } else if (host.scalar_type() == c10::kLong && chip().narrow_int64) {
    const at::Tensor narrow = host.to(c10::kInt).to(c10::kLong);
    if (narrow.equal(host)) return;
    record("int64-overflow", called_name(name));
    host.copy_(narrow);
  }
}

}  // namespace offramp::device
