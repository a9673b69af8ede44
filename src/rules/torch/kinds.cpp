// What PyTorch's expressions give. uses.cpp has how their values are used.
#include "rules/torch/kinds.h"

#include "source/slots.h"
#include "util/text.h"

namespace offramp {
namespace {

Bits derive_bits(Bits bits) {
  Bits more = 0;
  const auto has = [&](Bits any) { return (bits & any) != 0; };
  if (has(kToDevice)) more |= kPorted;
  if (has(kToBackend)) more |= kBackend;
  // What is compared with a device must be renamed with it.
  if (has(kMeeting) && has(kDevice | kPorted)) more |= kToDevice;
  if (has(kMeeting) && has(kBackend)) more |= kToBackend;
  if (has(kDeviceName) && !has(kToForeign)) more |= kToDevice;
  if (has(kBackendName) && !has(kToForeign)) more |= kToBackend;
  return more;
}

bool is_capitalised(std::string_view name) { return !name.empty() && name[0] >= 'A' && name[0] <= 'Z'; }

bool is_tensor_type(std::string_view name) { return owner_of(name) == "torch.cuda" && name.ends_with("Tensor"); }

// Settings may hold an index or a name under `device`; on anything else it is taken for a tensor's.
bool holds_settings(Node node) {
  const std::string name = lower(last_name(node));
  return one_of(name, {"self", "cls", "opt", "opts", "options", "flags", "params", "hparams", "settings", "conf"}) ||
         name.ends_with("args") || name.ends_with("cfg") || name.ends_with("config");
}

Bits kind_of_result(std::string_view name) {
  static const Table& results = table("torch/results");
  if (const Row* row = results.find(name)) {
    const std::string_view kind = (*row)["gives"];
    return kind == "device"    ? kDevice
           : kind == "index"   ? kInt
           : kind == "backend" ? kBackend
           : kind == "scaler"  ? kScaler
                               : kModule;
  }
  if (one_of(name, {"<support>.device", "<support>.card"})) return kDevice;
  const std::string_view leaf = leaf_of(name);
  if (is_capitalised(leaf) && one_of(owner_of(name), {"torch.optim", "apex.optimizers"})) return kOptimizer;
  if (is_capitalised(leaf) && is_under(name, "torch.nn") && leaf != "Parameter") return kModule;
  if (is_under(name, "torchvision.models") && !name.contains("(")) return kModule;
  return is_under(name, "torch") && !name.contains("(") ? kTensor | kUnknown : 0;
}

// A class stands for its instances.
void describe_class(Context& context, Node name, Origins& origins) {
  const std::string_view api = context.api(name);
  if (const Node definition = context.names().definition(name)) {
    origins.slots.push_back(context.values().slot(definition));
  } else if (api == "torch.optim.Optimizer") {
    origins.bits |= kOptimizer;
  } else if (is_under(api, "torch")) {
    origins.bits |= kind_of_result(api) & ~kUnknown;
  } else if (context.is_own(api)) {
    if (const auto own = context.values().callable(name)) origins.slots.push_back(result_of(*own));
  }
}

bool describe_call(Context& context, Node call, Origins& origins) {
  const std::string_view name = context.called(call);
  const std::string_view method = receiver(call) ? callee_name(call) : "";
  if (name == "builtins.super") {
    for (const Node base : call.enclosing(Kind::Class)[Field::Superclasses].children())
      describe_class(context, base, origins);
    return true;
  }
  if (one_of(method, {"parse_args", "parse_known_args"})) {
    origins.bits |= kOwnIsCuda;
    return true;
  }
  if (method == "from_pretrained") origins.bits |= receiver(call).text().contains("Model") ? kModule : 0;
  if (one_of(method, {"to", "cuda", "npu", "cpu", "eval", "train", "half", "float", "bfloat16"}) &&
      name != "torch.cuda") {
    context.values().collect(receiver(call), origins);
    origins.bits |= kUnknown;
    return true;
  }
  if (name == "torch.get_device_module" || (name == "builtins.getattr" && context.api(argument(call, 0)) == "torch")) {
    origins.bits |= kDeviceModule;
  }
  if (method == "get_device") origins.bits |= kInt;
  if (one_of(callee_name(call), {"Compose", "Lambda", "partial"}) || callee_name(call).ends_with("Dataset")) {
    // A pipeline or a dataset holds on to the functions that it is given.
    const Node list = call[Field::Arguments];
    if (list.walk().find([](Node part) { return part.is(Kind::Lambda); })) origins.bits |= kLambda;
  }
  const Bits bits = kind_of_result(name);
  origins.bits |= bits;
  return bits != 0;
}

bool describe_attribute(Context& context, Node attribute, Origins& origins) {
  const std::string_view name = last_name(attribute);
  const Node object = attribute.first();
  if (name == "device") {
    origins.bits |= kDevice;
    // A model that inherits `device` has that of its parameters.
    const Node type = context.scopes().class_of_self(object);
    const bool inherited =
        type && context.scopes().fields(type, name).empty() &&
        (!context.scopes().fields(type, "forward").empty() || has_word(type[Field::Name].text(), "mixin") ||
         has_word(type[Field::Superclasses].text(), "model"));
    return inherited || !holds_settings(object);
  }
  if (name.ends_with("dtype")) {
    origins.bits |= kUnknown;
    return !holds_settings(object);
  }
  if (name == "type") {
    context.values().collect(object, origins);
    return lower(object.text()).contains("dev");
  }
  if (name == "index" && last_name(object).ends_with("device")) origins.bits |= kInt;
  if (one_of(name, {"DEVICE", "ACCELERATOR"}) && is_under(context.api(attribute), "<support>")) origins.bits |= kDevice;
  if (name == "NCCL") origins.bits |= kBackend;
  if (name.ends_with("Tensor") && is_tensor_type(context.api(attribute))) origins.bits |= kTensorType;
  return false;
}

void survey_class(Context& context, Node type) {
  Values& values = context.values();
  Origins bases;
  for (const Node base : type[Field::Superclasses].children()) describe_class(context, base, bases);
  for (const Slot base : bases.slots) values.flow(base, values.slot(type));
  values.seed(values.slot(type), bases.bits);
  for (const Binding* member : context.scopes().fields(type, "cuda")) {
    if (member->how != Binding::Defined) continue;
    values.seed(values.slot(type), kOwnCuda);
    context.note("own member", "cuda");
  }
  if (!context.scopes().fields(type, "is_cuda").empty()) {
    values.seed(values.slot(type), kOwnIsCuda);
    context.note("own member", "is_cuda");
  }
}

void survey_annotation(Context& context, Node declared) {
  const Node name = declared.is(Kind::Assignment) ? declared.first() : parameter_name(declared);
  if (!name.is(Kind::Identifier)) return;
  Origins origins;
  for (const Node part : declared[Field::Type].walk()) {
    if (!part.is(Kind::Identifier, Kind::Attribute) || part.parent().is(Kind::Attribute)) continue;
    if (part.text() == "int") origins.bits |= kInt;
    if (is_capitalised(last_name(part)) || last_name(part) == "device") describe_class(context, part, origins);
  }
  const Slot slot = context.values().slot(name);
  for (const Slot source : origins.slots) context.values().flow(source, slot);
  if (origins.bits != 0) context.values().seed(slot, origins.bits);
}

// torch calls a module's `forward`, with tensors.
void survey_function(Context& context, Node function) {
  if (!one_of(function[Field::Name].text(), {"forward", "backward"})) return;
  for (const Node parameter : function[Field::Parameters].children()) {
    if (parameter.is(Kind::Identifier)) context.values().seed(context.values().slot(parameter), kUnknown);
  }
}

const Survey kClassSurvey({Kind::Class}, survey_class);
const Survey kAnnotationSurvey({Kind::Assignment, Kind::TypedParameter, Kind::TypedDefaultParameter},
                               survey_annotation);
const Survey kForwardSurvey({Kind::Function}, survey_function);

}  // namespace

const FlowLaws kValueLaws = {kLastForward | (kLastForward - 1), kToDevice | kToBackend | kToForeign | kToPlace,
                             derive_bits};

bool names_cuda(Node string) {
  if (!string.is(Kind::String) || string.parent().is(Kind::Concatenated)) return false;
  const std::string_view body = string_body(string);
  if (!body.starts_with("cuda") || string.text().starts_with('b')) return false;
  if (body == "cuda" || body == "cuda:") return true;
  const std::string_view index = body.substr(std::min(body.size(), std::string_view("cuda:").size()));
  if (!body.starts_with("cuda:")) return false;
  if (const Node part = string.first()) return !part.next() && part.text() == index;
  return is_digits(index) || one_of(index, {"%d", "%s", "%i"}) ||
         (index.starts_with('{') && index.find('}') + 1 == index.size());
}

bool names_nccl(Node string) {
  const auto body = string.is(Kind::String) ? plain_string(string) : std::nullopt;
  return body && body->size() == 4 && lower(*body) == "nccl" && !string.parent().is(Kind::Concatenated);
}

bool joins_type_and_index(Node string) {
  const std::string_view body = string_body(string);
  const Node kind = string.first();
  if (!kind) return one_of(body, {"{}:{}", "{0}:{1}", "%s:%d", "%s:%s"});
  if (!body.starts_with(kind.text()) || body.substr(kind.text().size(), 1) != ":") return false;
  const std::string_view index = body.substr(kind.text().size() + 1);
  return kind.next() ? kind.next().text() == index : is_digits(index);
}

bool describe_value(Context& context, Node node, Origins& origins) {
  switch (node.kind()) {
    case Kind::String: {
      const bool cuda = names_cuda(node);
      if (!cuda && !names_nccl(node) && !joins_type_and_index(node)) {
        if (one_of(string_body(node).substr(0, 4), {"npu", "hpu", "npu:", "hpu:"})) origins.bits |= kDevice;
        if (is_tensor_type(string_body(node))) origins.bits |= kTensorType;
        return false;
      }
      origins.slots.push_back(context.values().slot(node));
      origins.bits |= cuda ? kCudaText : kText;
      return true;
    }
    case Kind::Dict:
      if (node.children().find([](Node pair) { return names_cuda(pair.first()) || names_nccl(pair.first()); })) {
        origins.bits |= kCudaKeyed;
      }
      return false;
    case Kind::Lambda:
      origins.bits |= kLambda;
      return true;
    case Kind::Identifier:
      if (const Node type = context.scopes().class_of_self(node)) {
        origins.slots.push_back(context.values().slot(type));
        return true;
      }
      if (!is_capitalised(node.text())) return false;
      if (is_tensor_type(context.api(node))) origins.bits |= kTensorType;
      if (!context.names().definition(node).is(Kind::Class)) return false;
      describe_class(context, node, origins);
      return true;
    case Kind::Attribute:
      return describe_attribute(context, node, origins);
    case Kind::Call:
      return describe_call(context, node, origins);
    default:
      return false;
  }
}

}  // namespace offramp
