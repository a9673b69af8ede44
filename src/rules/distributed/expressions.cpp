// Expressions other than calls.
#include <algorithm>

#include "rules/distributed/tracer.h"
#include "util/text.h"

namespace offramp::ddp {
namespace {

constexpr int64_t kMostWork = 3'000'000;
constexpr size_t kDeepestNesting = 4;

bool is_transposed(Node node) { return last_name(node) == "T" || callee_name(node) == "t"; }

size_t nesting(const Value& value) {
  size_t depth = 0;
  for (const Value& item : value.items) depth = std::max(depth, nesting(item) + 1);
  return depth;
}

}  // namespace

Value Tracer::evaluate(Node expression) {
  if (++work_ > kMostWork) {
    trace_.obstacles.emplace(Site{script_, script_->tree.root().index()}, "this program is too large to follow");
    return {};
  }
  switch (expression.kind()) {
    case Kind::None:
    case Kind::Integer:
    case Kind::Float:
    case Kind::True:
    case Kind::False:
      return {.extent = one_of(expression.text(), {"None", "0", "0.", "0.0"}) ? Extent::Nothing : Extent::Same,
              .text = expression.text()};
    case Kind::String:
    case Kind::Concatenated: {
      Value text{.text = plain_string(expression).value_or("")};
      for (const Node part : expression.children()) {
        const Node shown = part.is(Kind::Interpolation) ? part.first() : part;
        text.traits |= flattened(keep(shown, evaluate(shown), false)).traits & kVaries;
      }
      return text;
    }
    case Kind::Identifier:
      return evaluate_name(expression);
    case Kind::Attribute:
      return member(evaluate(expression.first()), last_name(expression), expression);
    case Kind::Call:
      return evaluate_call(expression);
    case Kind::Subscript:
      return evaluate_subscript(expression);
    case Kind::Binary:
      return evaluate_binary(expression);
    case Kind::Comparison:
      return evaluate_comparison(expression);
    case Kind::Conditional:
      return evaluate_choice(expression);
    case Kind::Boolean: {
      // The right side runs only if the left lets it.
      const Value left = evaluate(expression.first());
      conditions_.push_back({site(expression.first()), flattened(left)});
      const Value right = evaluate(expression.last());
      conditions_.pop_back();
      return either(left, right);
    }
    case Kind::Not: {
      const Value value = flattened(evaluate(expression.first()));
      return value.as(value.is_whole() ? Extent::Same : Extent::Unknown);
    }
    case Kind::Tuple:
    case Kind::List:
    case Kind::Set:
    case Kind::Dict:
    case Kind::ExpressionList:
      return evaluate_items(expression);
    case Kind::ListComprehension:
    case Kind::SetComprehension:
    case Kind::DictComprehension:
    case Kind::Generator:
      return evaluate_comprehension(expression);
    case Kind::Lambda:
      return make_function(expression);
    case Kind::Assignment:
      return run_assignment(expression);
    case Kind::AugmentedAssignment:
      run_update(expression);
      return {};
    case Kind::Named: {
      Value value = evaluate(expression.last());
      assign(expression.first(), value);
      return value;
    }
    case Kind::Parenthesized:
    case Kind::Unary:
    case Kind::Await:
    case Kind::Yield:
      return evaluate(expression.first());
    case Kind::ListSplat:
    case Kind::DictSplat:
      return flattened(evaluate(expression.first()));
    default:
      return {};
  }
}

Value Tracer::evaluate_name(Node name) {
  for (const Frame* frame = frame_; frame != nullptr; frame = frame->outer) {
    if (const auto found = frame->variables.find(name.text()); found != frame->variables.end()) return found->second;
  }
  const std::string_view known = frame_->file->context.api(name);
  return {.library = known.empty() ? "builtins." + std::string(name.text()) : std::string(known)};
}

Value Tracer::evaluate_items(Node container) {
  Value value{.extent = Extent::Nothing};
  for (const Node item : container.children()) {
    const Value each = evaluate(item.is(Kind::Pair) ? item.last() : item);
    value.items.push_back(nesting(each) < kDeepestNesting ? each : flattened(each));
    value.items.back().key = item.is(Kind::Pair) ? plain_string(item.first()).value_or("") : "";
  }
  return value;
}

Value Tracer::evaluate_comprehension(Node comprehension) {
  const Variables before = frame_->variables;
  for (const Node clause : comprehension.children()) {
    if (clause.is(Kind::ForClause)) assign(clause[Field::Left], item_of(evaluate(clause[Field::Right])));
  }
  const Node body = comprehension.first();
  const Value item = evaluate(body.is(Kind::Pair) ? body.last() : body);
  frame_->variables = before;
  return {.extent = Extent::Nothing, .items = {nesting(item) < kDeepestNesting ? item : flattened(item)}};
}

Value Tracer::item_of(const Value& iterable) {
  Value item = iterable;
  item.items.clear();
  item.enumerated = false;
  if (!iterable.items.empty()) item = iterable.items.front();
  for (const Value& other : iterable.items) item = either(item, other);
  const auto is_loader = [](const Object* object) { return object->type == Object::Loader; };
  if (iterable.items.empty() && std::ranges::any_of(item.objects, is_loader)) {
    item = {.traits = kDrifts};
  }
  return iterable.enumerated ? Value{.extent = Extent::Nothing, .items = {Value(), item}} : item;
}

Value Tracer::evaluate_subscript(Node subscript) {
  const Value container = evaluate(subscript.first());
  const Node position = subscript.child(1);
  const Value index = flattened(evaluate(position));
  Value value = item_of(container);
  if (position.is(Kind::Slice)) value = container;
  for (size_t i = 0; i < container.items.size(); ++i) {
    const std::string_view key = container.items[i].key;
    if (key.empty() ? index.text == std::to_string(i) : index.text == key) value = container.items[i];
  }
  // A shape is its first dimension and the rest.
  if (container.text == "<shape>")
    return position.text() == "0" || position.text().starts_with(':') ? container.items[0] : Value();
  if (value.extent == Extent::Samples && index.text == "loss") return member(value, "loss", subscript);
  if (!index.is_whole() && container.items.empty()) {
    // Rows picked by a mask or a permutation.
    if (value.extent == Extent::Samples && callee_name(position) != "arange") value.traits |= kInexact;
    if (value.is_whole()) value = index.as(index.extent == Extent::Samples ? Extent::Samples : Extent::Unknown);
  }
  value.of_step = container.of_step;
  if (container.library == "os.environ" && names_rank(index.text)) value.traits |= kPerRank;
  value.library.clear();
  return value;
}

Value Tracer::evaluate_binary(Node binary) {
  const std::string_view operation = operator_of(binary);
  const Value left = flattened(evaluate(binary.first()));
  const Value whole_right = evaluate(binary.last());
  if (operation == "%" && unwrap(binary.first()).is(Kind::String, Kind::Concatenated)) {
    return {.traits = static_cast<uint8_t>(flattened(keep(binary.last(), whole_right, false)).traits & kVaries)};
  }
  const Value right = flattened(whole_right);
  // The small number that keeps a divisor from zero.
  if (operation == "+" && left.is_reducible() && binary.last().is(Kind::Float) && right.text.contains("e-"))
    return left;
  Value value = arithmetic(left, operation, right);
  if (operation == "@" && !left.is_whole() && !right.is_whole() && is_transposed(binary.last()))
    value.traits |= kCoupled;
  return value;
}

Value Tracer::evaluate_comparison(Node comparison) {
  const std::string_view operation = operator_of(comparison);
  const Value left = evaluate(comparison.first());
  const Value right = evaluate(comparison.last());
  const auto drifts = static_cast<uint8_t>((flattened(left).traits | flattened(right).traits) & kVaries);
  if (operation.starts_with("is") || operation.ends_with("in")) return {.traits = drifts};
  if (left.text == "<shape>" || right.text == "<shape>") return {.traits = kDrifts};
  if (left.extent == Extent::Samples || right.extent == Extent::Samples) return arithmetic(left, operation, right);
  // `len(batch) == 3` asks about its form.
  if (callee_name(comparison.first()) == "len" && comparison.last().is(Kind::Integer) &&
      one_of(operation, {"==", "!="}) && !left.is_whole()) {
    return {.traits = kDrifts};
  }
  const auto whole = [&](Node side, const Value& value) {
    return flattened(value.is_reducible() ? keep(side, value, false) : value);
  };
  return arithmetic(whole(comparison.first(), left), operation, whole(comparison.last(), right));
}

Value Tracer::evaluate_choice(Node conditional) {
  const Node test = conditional.child(1);
  conditions_.push_back({site(test), flattened(evaluate(test))});
  const Value first = evaluate(conditional.first());
  Value value = under_conditions(either(first, evaluate(conditional.last())), conditions_.size() - 1);
  conditions_.pop_back();
  return value;
}

std::optional<Value> Tracer::own_member(Object& object, std::string_view name, Node at) {
  const Variables& fields = object.type == Object::Package ? object.frame->variables : object.fields;
  if (object.type != Object::Class) {
    if (const auto field = fields.find(name); field != fields.end()) return field->second;
  }
  if (object.type == Object::Package) {
    if (frame_->file->context.usual_name(name).starts_with("<support>")) return Value{.library = std::string(name)};
    return package_at(path_in(object.maker, name));
  }
  Object* const type = object.type == Object::Class      ? &object
                       : object.type == Object::Instance ? object.of_class
                                                         : nullptr;
  if (type == nullptr) return std::nullopt;
  if (Object* method = find_method(*type, name, &object)) {
    const std::string_view decorated = with_decorators(method->site.node()).first().text();
    if (decorated.starts_with('@') && decorated.ends_with("property")) return call_function(*method, {at});
    return Value{.objects = {method}};
  }
  const auto field = type->fields.find(name);
  return field == type->fields.end() ? std::nullopt : std::optional(field->second);
}

Value Tracer::member(const Value& owner, std::string_view name, Node at) {
  std::optional<Value> own;
  for (Object* object : owner.objects) {
    if (const auto found = own_member(*object, name, at)) own = own ? either(*own, *found) : *found;
  }
  if (own) return *own;
  if (!owner.library.empty())
    return {.library = owner.library + (owner.library.ends_with('.') ? "" : ".") + std::string(name)};
  const Value flat = flattened(owner);
  if (one_of(name, {"device", "dtype", "ndim", "is_cuda", "requires_grad"})) return {};
  if (flat.extent == Extent::Samples) {
    if (name == "shape") return {.extent = Extent::Nothing, .text = "<shape>", .items = {flat.as(Extent::Count)}};
    if (name == "loss") return {.extent = Extent::Mean, .traits = static_cast<uint8_t>(flat.traits | kInexact)};
    if (name == "grad") refuse(at, "the gradient of an input is scaled by the size of a rank's slice");
  }
  Value value = flat.as(flat.extent == Extent::Nothing ? Extent::Same : flat.extent);
  value.models = flat.models;
  for (Object* object : flat.objects) {
    if (object->type == Object::Package || object->type == Object::Function) continue;
    // A part of a library's object. It has no site of its own.
    Object& part = make(Object::Opaque, at, name);
    part.site = {};
    if (object->is_model || object->owner != nullptr) part.owner = object;
    value.objects.insert(&part);
  }
  return value;
}

}  // namespace offramp::ddp
