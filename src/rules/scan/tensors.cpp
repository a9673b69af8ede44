#include "rules/scan/tensors.h"

#include "util/text.h"

namespace offramp {
namespace {

std::string_view usual_dtype(std::string_view name) {
  static const std::map<std::string_view, std::string_view> kShortNames = {
      {"double", "float64"}, {"float", "float32"},     {"half", "float16"},      {"long", "int64"},
      {"int", "int32"},      {"short", "int16"},       {"cfloat", "complex"},    {"cdouble", "complex"},
      {"chalf", "complex"},  {"complex32", "complex"}, {"complex64", "complex"}, {"complex128", "complex"}};
  if (const auto found = kShortNames.find(name); found != kShortNames.end()) return found->second;
  const bool is_dtype =
      one_of(name, {"float64", "float32", "float16", "bfloat16", "int64", "int32", "int16", "int8", "uint8", "bool"});
  return is_dtype ? name : "";
}

// Anything but "cpu", or a variable that starts as that, is taken for the accelerator, as this is a GPU script.
Place place_named(const Context& context, Node device) {
  if (!device || device.is(Kind::None)) return Place::Unknown;
  const Node name = device.is(Kind::Call) && callee_name(device) == "device" ? argument(device, 0) : device;
  if (const auto text = plain_string(name)) return one_of(*text, {"cpu", "meta"}) ? Place::Host : Place::Device;
  if (device.is(Kind::Identifier)) {
    const auto bindings = context.scopes().reaching(device);
    if (bindings.size() == 1) {
      const bool is_default = bindings[0]->how == Binding::Parameter;
      const Node given = is_default ? bindings[0]->value.last() : bindings[0]->value;
      if (plain_string(callee_name(given) == "device" ? argument(given, 0) : given) == "cpu") {
        return is_default ? Place::Unknown : Place::Host;
      }
    }
  }
  return has_word(last_name(device), "cpu") ? Place::Host : Place::Device;
}

// Where a call itself puts its result.
Place place_given(const Context& context, Node call) {
  const std::string_view method = receiver(call) ? callee_name(call) : "";
  if (one_of(method, {"cuda", "npu"})) return Place::Device;
  if (one_of(method, {"cpu", "numpy"})) return Place::Host;
  if (const Node device = keyword_value(call, "device")) return place_named(context, device);
  const Node first = argument(call, 0);
  if (method != "to" || !first) return Place::Unknown;
  const std::string text = lower(first.text());
  const bool is_device =
      first.is(Kind::String, Kind::Integer) || text.contains("dev") || text.contains("rank") || text.contains("gpu");
  return is_device ? place_named(context, first) : Place::Unknown;
}

class TensorTracer {
 public:
  explicit TensorTracer(Context& context) : context_(context) {}

  TensorGuess trace(Node node) {
    if (--steps_ < 0) return {};
    node = unwrap(node);
    switch (node.kind()) {
      case Kind::Identifier:
        return agreed(context_.scopes().reaching(node));
      case Kind::Attribute: {
        const Node holder = context_.scopes().class_of_self(node.first());
        if (holder) return agreed(context_.scopes().fields(holder, last_name(node)));
        return one_of(last_name(node), {"T", "mT", "data", "grad"}) ? trace(node.first()) : TensorGuess();
      }
      case Kind::Subscript:
      case Kind::Unary:
        return trace(node.first());
      case Kind::Binary:
      case Kind::Comparison:
      case Kind::List:
      case Kind::Tuple:
        return mixed(node.children());
      case Kind::Keyword:
        return trace(node.last());
      case Kind::Float:
      case Kind::Integer:
      case Kind::String:
        return {.place = Place::Host};
      case Kind::Call:
        return trace_call(node);
      default:
        return {};
    }
  }

 private:
  // One tensor on the device puts the result there; it is on the host only if all are.
  TensorGuess mixed(Node::Range parts) {
    TensorGuess result{.place = Place::Host};
    for (const Node part : parts) {
      if (part.is(Kind::Keyword) && !one_of(part.first().text(), {"input", "tensors"})) continue;
      const TensorGuess facts = trace(part);
      result.is_tensor |= facts.is_tensor;
      if (facts.place != Place::Host) result.place = facts.place;
      if (result.place == Place::Device) break;
    }
    return result;
  }

  TensorGuess agreed(const std::vector<const Binding*>& bindings) {
    std::optional<TensorGuess> result;
    for (const Binding* binding : bindings) {
      TensorGuess facts;
      if (binding->how == Binding::Assigned) facts = trace(binding->value);
      if (binding->how == Binding::Parameter) facts.is_tensor = binding->value[Field::Type].text().ends_with("Tensor");
      if (result && result->place != facts.place) facts.place = Place::Unknown;
      if (result && result->dtype != facts.dtype) facts.dtype = {};
      facts.is_tensor |= result && result->is_tensor;
      result = facts;
    }
    return result.value_or(TensorGuess());
  }

  TensorGuess trace_function(Node call, std::string_view name) {
    const std::string_view leaf = leaf_of(name);
    const bool creates = leaf.ends_with("_window") || leaf.ends_with("Tensor") ||
                         one_of(leaf, {"tensor", "zeros", "ones", "empty", "full", "arange", "linspace", "logspace",
                                       "eye", "rand", "randn", "randint", "randperm"});
    if (leaf == "from_numpy") return {true, Place::Host};
    if (!creates) return {true, mixed(arguments(call)).place};
    if (owner_of(name) != "torch" && owner_of(name) != "torch.sparse") return {true, Place::Device};
    const bool moved_by_default = context_.once([&] { return context_.mentions("set_default_"); });
    return {true, moved_by_default || has_splat(call) ? Place::Unknown : Place::Host};
  }

  TensorGuess trace_call(Node call) {
    const std::string_view name = context_.called(call);
    const std::string_view method = callee_name(call);
    TensorGuess facts;
    if (is_under(name, "torch") && !name.contains("(")) {
      const bool computes = one_of(owner_of(name), {"torch", "torch.fft", "torch.linalg", "torch.special",
                                                    "torch.sparse", "torch.nn.functional"});
      if (!computes && !name.ends_with("Tensor")) return {};
      if (one_of(method, {"load", "device", "compile", "Generator", "Size", "finfo", "iinfo"})) return {};
      facts = trace_function(call, name);
    } else if (name.starts_with("<support>") && method == "cuda") {
      return {true, Place::Device, trace(argument(call, 0)).dtype};
    } else if (receiver(call)) {
      if (one_of(method, {"numpy", "item", "tolist", "size"})) return {.place = Place::Host};
      facts = trace(receiver(call));
      const bool keeps_dtype = one_of(method, {"cuda", "npu", "cpu", "view", "reshape", "contiguous", "clone", "detach",
                                               "flatten", "transpose", "permute", "squeeze", "unsqueeze"});
      if (!keeps_dtype && !(method == "to" && place_given(context_, call) != Place::Unknown)) facts.dtype = {};
      if (!argument(call, 0) && !usual_dtype(method).empty()) facts = {true, facts.place, usual_dtype(method)};
      if (method == "to" && dtype_given(call).empty()) facts.place = Place::Unknown;
      facts.is_tensor |= one_of(method, {"cuda", "npu", "cpu", "detach", "contiguous"});
    } else {
      return {};
    }
    const Node device = keyword_value(call, "device");
    if (const Place place = place_given(context_, call); place != Place::Unknown || device) facts.place = place;
    if (const std::string_view dtype = dtype_given(call); !dtype.empty()) facts.dtype = dtype;
    return facts;
  }

  std::string_view dtype_given(Node call) {
    for (const Node given : arguments(call)) {
      const std::string_view dtype = dtype_named(context_, given.is(Kind::Keyword) ? given.last() : given);
      if (!dtype.empty()) return dtype;
    }
    return {};
  }

  Context& context_;
  int steps_ = 64;
};

const Survey kMethodSurvey({Kind::Function}, [](Context& context, Node function) {
  if (context.scopes().scope_of(function).is(Kind::Class)) context.note("own method", function[Field::Name].text());
});

bool is_tensor_method(Context& context, Node call) {
  if (tensor_facts(context, receiver(call)).is_tensor) return true;
  const std::string_view owner = context.api(receiver(call));
  const bool is_named =
      !owner.empty() && (!owner.ends_with(')') || !(context.is_own(owner) || is_under(owner, "torch")));
  if (is_named || context.scopes().class_of_self(receiver(call))) return false;
  // Other libraries' objects have methods of these names.
  const std::string_view method = callee_name(call);
  const bool common = one_of(method, {"mode", "inverse", "histogram", "angle", "det", "dequantize", "unique", "lu",
                                      "stft", "istft", "svd", "scatter", "gcd", "lcm"});
  if (common && !is_in_forward(call)) return false;
  return context.once([&] { return context.mentions("torch"); }) && !context.noted("own method", method);
}

}  // namespace

TensorGuess tensor_facts(Context& context, Node expression) { return TensorTracer(context).trace(expression); }

Place final_place(Context& context, Node call) {
  const Place own = tensor_facts(context, call).place;
  if (own == Place::Device) return own;
  for (Node link = call; link.field() == Field::Object && call_of(link.parent());) {
    link = call_of(link.parent());
    if (place_given(context, link) == Place::Device) return Place::Device;
    if (!one_of(callee_name(link), {"coalesce", "contiguous", "clone", "view", "reshape"})) break;
  }
  // A parameter or buffer moves with its module.
  const std::string_view taker = callee_name(call_taking(call));
  return one_of(taker, {"Parameter", "Buffer", "register_buffer"}) ? Place::Device : own;
}

Node first_input(Context& context, Node call) {
  const std::string_view name = context.called(call);
  return is_under(name, "torch") && !name.contains("(") ? argument(call, 0, "input") : receiver(call);
}

std::string_view dtype_named(Context& context, Node node) {
  if (!node.is(Kind::Attribute, Kind::Identifier)) return {};
  const std::string_view name = context.api(node);
  return owner_of(name) == "torch" ? usual_dtype(leaf_of(name)) : "";
}

bool is_in_forward(Node node) { return node.enclosing(Kind::Function)[Field::Name].text() == "forward"; }

std::string torch_api_called(Context& context, Node call, const std::function<bool(std::string_view)>& wanted) {
  const std::string_view name = context.called(call);
  if (is_under(name, "torch") && !name.contains("(")) return std::string(wanted(name) ? name : "");
  if (!receiver(call) || !context.once([&] { return context.mentions("torch") || context.mentions("cuda"); }))
    return {};
  std::string method = std::string("torch.Tensor.").append(callee_name(call));
  return wanted(method) && is_tensor_method(context, call) ? method : "";
}

}  // namespace offramp
