#include "device/chip.h"

namespace offramp::device {
namespace {

std::string_view take_until(std::string_view& text, char separator) {
  const std::string_view part = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(text.size(), part.size() + 1));
  return part;
}

Status parse_status(std::string_view text) {
  if (text == "native") return Status::Native;
  if (text == "fallback") return Status::Fallback;
  return text == "missing" ? Status::Missing : Status::Composite;
}

}  // namespace

void choose_device_type(std::string_view name) {
  using Key = c10::DispatchKey;
  const bool hpu = name == "hpu";
  chip().type = hpu ? c10::DeviceType::HPU : c10::DeviceType::PrivateUse1;
  chip().key = hpu ? Key::HPU : Key::PrivateUse1;
  chip().sparse_key = hpu ? Key::SparseHPU : Key::SparsePrivateUse1;
  chip().autograd_key = hpu ? Key::AutogradHPU : Key::AutogradPrivateUse1;
  chip().autocast_key = hpu ? Key::AutocastHPU : Key::AutocastPrivateUse1;
}

void read_chip_facts(std::string_view text) {
  while (!text.empty()) {
    std::string_view line = take_until(text, '\n');
    const auto cell = [&] { return take_until(line, '\t'); };
    const std::string_view kind = cell();
    const std::string name(cell());
    if (kind == "missing-dtypes") {
      chip().missing_dtypes = name;
    } else if (kind == "autocast") {
      chip().autocast[name] = cell();
    } else {
      chip().operators[name] = {parse_status(cell()), cell() == "fallback", cell() == "native", std::string(cell()),
                                std::string(cell())};
    }
  }
}

const OperatorFacts& Chip::facts(std::string_view name, std::string_view overload) const {
  static const auto* const kUnknown = new OperatorFacts;
  std::string full(short_name(name));
  if (!overload.empty()) full.append(".").append(overload);
  const auto found = operators.find(full);
  return found == operators.end() ? *kUnknown : found->second;
}

std::string_view short_name(std::string_view name) { return name.starts_with("aten::") ? name.substr(6) : name; }

std::string_view dtype_name(c10::ScalarType dtype) {
  switch (dtype) {
    case c10::kFloat:
      return "float32";
    case c10::kDouble:
      return "float64";
    case c10::kHalf:
      return "float16";
    case c10::kBFloat16:
      return "bfloat16";
    case c10::kLong:
      return "int64";
    case c10::kInt:
      return "int32";
    case c10::kShort:
      return "int16";
    case c10::kChar:
      return "int8";
    case c10::kByte:
      return "uint8";
    case c10::kBool:
      return "bool";
    default:
      if (c10::isComplexType(dtype)) return "complex";
      return c10::isFloat8Type(dtype) ? "float8" : c10::toString(dtype);
  }
}

bool lists(std::string_view list, std::string_view item) {
  while (!list.empty()) {
    if (take_until(list, ',') == item) return true;
  }
  return false;
}

}  // namespace offramp::device
