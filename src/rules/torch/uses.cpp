// Where a value is used as a device or a backend. kinds.cpp has what expressions give.
#include <algorithm>

#include "rules/engine/layout.h"
#include "rules/torch/kinds.h"
#include "util/text.h"

namespace offramp {
namespace {

struct DeviceParameter {
  int position;
  std::string_view keyword;
  Takes takes;
};

const std::vector<DeviceParameter>& device_parameters(std::string_view callee) {
  static const auto by_callee = [] {
    const std::map<std::string_view, Takes> kinds = {{"device", Takes::Device},     {"type", Takes::Type},
                                                     {"index", Takes::Index},       {"indices", Takes::Indices},
                                                     {"location", Takes::Location}, {"backend", Takes::Backend}};
    std::unordered_map<std::string_view, std::vector<DeviceParameter>> all;
    for (const Row& row : table("torch/device-arguments").rows()) {
      const int position = row["position"].empty() ? -1 : row["position"][0] - '0';
      all[row.key()].push_back({position, row["keyword"], kinds.at(row["takes"])});
    }
    return all;
  }();
  static const std::vector<DeviceParameter> none;
  const auto found = by_callee.find(callee);
  return found == by_callee.end() ? none : found->second;
}

std::string_view library_kind(std::string_view name) {
  static const Table& libraries = table("torch/device-libraries");
  const Row* row = libraries.find(top_of(name));
  if (row == nullptr) row = libraries.find(name);
  if (row == nullptr) row = libraries.find(owner_of(name));
  return row == nullptr ? "" : (*row)["devices"];
}

Bits bits_of_name(std::string_view spelling) {
  if (spelling.size() < 6) return 0;
  const std::string name = lower(spelling);
  if (name == "device" || name.ends_with("_device") ||
      one_of(name, {"device_type", "device_str", "device_map", "map_location"})) {
    return kDeviceName;
  }
  return name == "backend" || name.ends_with("_backend") ? kBackendName : 0;
}

// In a file that uses torch, a name is evidence too: what is called `device` is one, unless it leaves torch's world.
void survey_name(Context& context, Node identifier) {
  const Bits bits = bits_of_name(identifier.text());
  if (bits == 0 || !imports_torch_itself(context)) return;
  Values& values = context.values();
  if (identifier.field() == Field::Attribute) {
    values.seed(Values::field(identifier.text()), bits);
    values.seed(identifier.parent(), bits);
  } else if (!is_reference(identifier)) {
    values.seed(values.slot(identifier), bits);
  }
}

void meet(Context& context, Node place, std::initializer_list<Node> sides) {
  const Slot meeting = context.values().slot(place);
  context.values().seed(meeting, kMeeting);
  for (const Node side : sides) context.values().flow(side, meeting);
}

bool speaks_of_devices(Node node) {
  const std::string text = lower(node.text());
  return text.contains("cuda") || text.contains("nccl") || text.contains("device") || text.contains("backend");
}

void survey_comparison(Context& context, Node comparison) {
  const std::string_view operation = operator_of(comparison);
  const bool equality = operation == "==" || operation == "!=" || operation.ends_with("in");
  if (equality && speaks_of_devices(comparison)) meet(context, comparison, {comparison.first(), comparison.last()});
}

void survey_string(Context& context, Node string) {
  if (joins_type_and_index(string)) {
    const Node formatted =
        string.parent().is(Kind::Binary) ? unwrap(string.next()).first() : argument(call_of(string.parent()), 0);
    context.values().flow(string.first() ? string.first().first() : formatted, context.values().slot(string));
  }
  if (!names_cuda(string) && !names_nccl(string)) return;
  if (const Node pattern = string.enclosing(Kind::CasePattern)) {
    meet(context, pattern, {string, pattern.enclosing(Kind::Match)[Field::Subject]});
  }
}

// The keys of a registry are compared with each other.
void survey_key(Context& context, Node subscript) {
  const Node registry = context.scopes().class_of_self(subscript.first());
  if (registry && subscript.last().is(Kind::Identifier)) meet(context, registry[Field::Body], {subscript.last()});
}

void survey_option(Context& context, Node call, const std::string& destination) {
  Values& values = context.values();
  Slot slot = Values::field(destination);
  // click hands the option to the function that it decorates.
  if (call.parent().is(Kind::Decorator)) {
    const auto& parameters = context.scopes().bindings(call.parent().parent().last(), destination);
    if (!parameters.empty()) slot = values.slot(parameters.front().name);
  }
  const Node type = keyword_value(call, "type");
  for (const char* keyword : {"default", "choices", "const"}) values.flow(keyword_value(call, keyword), slot);
  if (callee_name(type) == "Choice") values.flow(argument(type, 0), slot);
  values.flow(slot, values.slot(call));
  values.seed(slot,
              (type.text() == "int" ? kInt : kText) | (imports_torch_itself(context) ? bits_of_name(destination) : 0));
  if (destination == "is_cuda") context.note("own member", destination);
}

void survey_call(Context& context, Node call) {
  Values& values = context.values();
  const std::string_view name = context.called(call);
  const std::string_view method = callee_name(call);
  for (const auto& [value, takes] : device_arguments(context, call)) {
    const bool places = takes == Takes::Device || takes == Takes::Location;
    const bool compared = with_parentheses(call).parent().is(Kind::Comparison);
    values.seed(value, (takes == Takes::Backend ? kToBackend : kToDevice) | (places && !compared ? kToPlace : 0));
  }
  if (is_foreign_call(context, call)) {
    for (const Node given : arguments(call)) values.seed(given.is(Kind::Keyword) ? given.last() : given, kToForeign);
  }
  if (const std::string destination = option_destination(call); !destination.empty())
    survey_option(context, call, destination);
  if (one_of(method, {"startswith", "removeprefix", "replace", "split", "find"}) && speaks_of_devices(call))
    meet(context, call, {receiver(call), argument(call, 0)});
  if (one_of(method, {"assertEqual", "assertNotEqual", "assertIn"}) && speaks_of_devices(call)) {
    meet(context, call, {argument(call, 0), argument(call, 1)});
  }
  if (one_of(name, {"builtins.getattr", "builtins.hasattr"}) && context.api(argument(call, 0)) == "torch") {
    values.seed(argument(call, 1), kToDevice);
  }
  if (name == "torch.multiprocessing.spawn") {
    if (const auto rank = values.first_parameter(argument(call, 0, "fn"))) values.seed(*rank, kInt);
  }
  if (method == "load_state_dict") context.note("resumes");
}

const Survey kNameSurvey({Kind::Identifier}, survey_name);
const Survey kComparisonSurvey({Kind::Comparison}, survey_comparison);
const Survey kStringSurvey({Kind::String}, survey_string);
const Survey kKeySurvey({Kind::Subscript}, survey_key);
const Survey kCallSurvey({Kind::Call}, survey_call);

}  // namespace

std::vector<DeviceArgument> device_arguments(Context& context, Node call) {
  std::vector<DeviceArgument> found;
  if (!call[Field::Arguments].first()) return found;
  const auto add = [&](std::string_view key) {
    for (const auto& [position, keyword, takes] : device_parameters(key)) {
      const Node value = argument(call, position, keyword);
      const auto same = [&](const DeviceArgument& other) { return other.value == value; };
      if (value && std::ranges::none_of(found, same)) found.push_back({value, takes});
    }
  };
  const std::string_view name = context.called(call);
  const bool is_method = receiver(call) && (name.empty() || name.contains("(") || context.is_own(name));
  add(name);
  if (is_method) add("." + std::string(callee_name(call)));
  const bool has_keywords = call[Field::Arguments].last().is(Kind::Keyword, Kind::DictSplat);
  // A method of the project's own is judged by what its body does with the value.
  const bool of_torch = runs_on_torch(name) || (is_method && callee_name(call).starts_with("new_"));
  if (has_keywords && of_torch) add("*");
  return found;
}

std::optional<Takes> taken_as(Context& context, Node value) {
  const Node call = call_taking(value);
  if (!call) return std::nullopt;
  for (const DeviceArgument& given : device_arguments(context, call)) {
    if (unwrap(given.value) == unwrap(value)) return given.takes;
  }
  return std::nullopt;
}

bool runs_on_torch(std::string_view name) { return library_kind(name).starts_with("torch"); }

bool is_foreign_call(Context& context, Node call) { return library_kind(context.called(call)) == "foreign"; }

bool keeps_original(Context& context, Node use) {
  const std::string_view api = context.api(use);
  if (use.is(Kind::Attribute) && call_of(use) && last_name(use) == leaf_of(api)) return false;
  const bool patches = context.once([&] {
    return context.root().walk().find(
        [](Node node) { return node.is(Kind::Attribute) && is_store(node) && root_of(node).text() == "torch"; });
  });
  return patches && context.root().walk().find([&](Node node) {
    return node.is(Kind::Attribute) && last_name(node) == leaf_of(api) && is_store(node) && context.api(node) == api;
  });
}

std::string option_destination(Node call) {
  const std::string_view method = callee_name(call);
  if (method != "add_argument" && !(method == "option" && call.parent().is(Kind::Decorator))) return {};
  if (const auto given = plain_string(keyword_value(call, "dest"))) return std::string(*given);
  std::string_view flag;
  for (const Node given : arguments(call)) {
    const auto text = plain_string(given);
    if (text && !flag.starts_with("--")) flag = *text;
  }
  return replace_all(flag.substr(std::min(flag.size(), flag.find_first_not_of('-'))), "-", "_");
}

}  // namespace offramp
