// Calls of the project's own functions and classes, each followed anew with the values that it is given.
#include <algorithm>
#include <utility>

#include "rules/distributed/tracer.h"
#include "source/slots.h"
#include "util/text.h"

namespace offramp::ddp {
namespace {

constexpr size_t kDeepestCalls = 40;
// A model's forward pass is followed far enough to find a loss that it works out itself.
constexpr int kDeepestForward = 2;

bool is_decorated(Node definition, std::string_view word) {
  return static_cast<bool>(with_decorators(definition).children().find([&](Node part) {
    return part.is(Kind::Decorator) && part.text().contains(word);
  }));
}

// A meter's or a logger's method, which gets figures of the whole batch, whoever else calls it.
bool takes_figures(Node call) {
  const std::string_view name = callee_name(call);
  return is_statement(call) && (one_of(name, {"update", "add", "append", "record"}) || has_word(name, "log") ||
                                has_word(name, "print") || has_word(name, "report"));
}

}  // namespace

const Tracer::Argument* Tracer::Call::find(int position, std::string_view keyword) const {
  int index = 0;
  for (const Argument& given : arguments) {
    if (given.keyword.empty() ? index++ == position : given.keyword == keyword) return &given;
  }
  return nullptr;
}

Value Tracer::Call::at(int position, std::string_view keyword) const {
  const Argument* given = find(position, keyword);
  return given != nullptr ? given->value : Value{.extent = Extent::Nothing};
}

Object& Tracer::make(Object::Type type, Node at, std::string_view detail) {
  Object*& object = made_[{site(at), chain_, std::string(detail)}];
  if (object == nullptr) object = &trace_.objects.emplace_back(Object{.type = type, .site = site(at)});
  return *object;
}

Value Tracer::make_function(Node definition) {
  Object& function = make(Object::Function, definition);
  function.frame = frame_;
  return {.objects = {&function}};
}

bool Tracer::derives_from(const Object& type, std::string_view leaf) {
  return std::ranges::any_of(type.bases, [&](const Value& base) {
    return base.library.ends_with(leaf) || std::ranges::any_of(base.objects, [&](const Object* own) {
             return own != &type && derives_from(*own, leaf);
           });
  });
}

Object* Tracer::find_method(Object& type, std::string_view name, Object* self, bool inherited) {
  const auto field = type.fields.find(name);
  if (!inherited && field != type.fields.end() && !field->second.objects.empty()) {
    Object* const function = *field->second.objects.begin();
    if (function->type != Object::Function) return nullptr;
    const Node definition = function->site.node();
    if (is_decorated(definition, "classmethod")) {
      self = self->type == Object::Class ? self : self->of_class;
    } else if (is_decorated(definition, "staticmethod") || self->type == Object::Class) {
      return function;
    }
    Object*& bound = made_[{function->site, std::hash<Object*>()(self), "bound"}];
    if (bound == nullptr) bound = &trace_.objects.emplace_back(*function);
    bound->self = self;
    return bound;
  }
  for (const Value& base : type.bases) {
    for (Object* own : base.objects) {
      if (Object* method = own == &type ? nullptr : find_method(*own, name, self)) return method;
    }
  }
  return nullptr;
}

Value Tracer::evaluate_call(Node node) {
  trace_.calls.insert(site(node));
  const Node called = unwrap(callee(node));
  const Value object = called.is(Kind::Attribute) ? evaluate(called.first()) : Value();
  Value target = called.is(Kind::Attribute) ? member(object, last_name(called), called) : evaluate(called);
  if (callee_name(receiver(node)) == "super" && frame_->self != nullptr && frame_->method_of != nullptr) {
    Object* const method = find_method(*frame_->method_of, last_name(called), frame_->self, true);
    target = method != nullptr ? Value{.objects = {method}} : Value();
  }
  Call call{node};
  for (const Node given : arguments(node)) {
    const Node value = given.is(Kind::Keyword) ? given.last() : given;
    const Value splat = given.is(Kind::ListSplat, Kind::DictSplat) ? evaluate(given.first()) : Value();
    for (const Value& item : splat.items) call.arguments.push_back({given, item.key, item});
    if (!splat.items.empty()) continue;
    const std::string_view keyword = given.is(Kind::Keyword)     ? given.first().text()
                                     : given.is(Kind::DictSplat) ? "**"
                                                                 : "";
    call.arguments.push_back({value, keyword, given.is(Kind::ListSplat, Kind::DictSplat) ? splat : evaluate(value)});
  }

  std::optional<Value> result;
  for (Object* each : target.objects) {
    if (!each->site) continue;  // a method of a library's object
    if (each->self != nullptr && each->self->maker == "optimizer" && last_name(called) == "step") continue;
    const Value value = call_object(*each, call);
    result = result ? either(*result, value) : value;
  }
  if (result) return *result;
  Context& context = frame_->file->context;
  if (!target.library.empty()) return call_library(context.usual_name(context.keep(target.library)), call);
  return called.is(Kind::Attribute) ? call_method(object, last_name(called), call) : call_unknown("", target, call);
}

Value Tracer::call_object(Object& object, const Call& call) {
  switch (object.type) {
    case Object::Function: {
      const bool figures = std::ranges::none_of(
          call.arguments, [](const Argument& given) { return flattened(given.value).extent == Extent::Samples; });
      if (!figures || !takes_figures(call.node) || object.site.node().text().contains("backward(")) {
        return call_function(object, call);
      }
      Call whole = call;
      for (Argument& given : whole.arguments) given.value = keep(given.node, given.value, true);
      return call_function(object, whole);
    }
    case Object::Class:
      return instantiate(object, call);
    case Object::Loss:
      return apply_loss(object.result, call);
    case Object::Instance:
      if (Object* method = find_method(*object.of_class, "__call__", &object)) return call_function(*method, call);
      return call_model(object, call);
    default:
      return call_model(object, call);
  }
}

Value Tracer::call_model(Object& model, const Call& call) {
  const Value given = combined({}, call);
  Object* const forward = model.type == Object::Instance ? find_method(*model.of_class, "forward", &model) : nullptr;
  if (given.is_whole()) return call_unknown("", {}, call);
  if (forward == nullptr || forward_depth_ >= kDeepestForward) {
    const std::string name = lower(model.maker + std::string(callee_name(call.node)));
    // A library's loss is taken for a mean, and reported.
    if (name.contains("loss") || name.contains("criteri"))
      return apply_loss({.extent = Extent::Mean, .traits = kInexact}, call);
    return given.as(given.extent == Extent::Unknown ? Extent::Unknown : Extent::Samples);
  }
  ++forward_depth_;
  Value result = call_function(*forward, call);
  --forward_depth_;
  const auto settle = [&](Value& value) {
    if (value.extent == Extent::Unknown)
      value = {.extent = Extent::Samples, .traits = static_cast<uint8_t>(value.traits | kInexact), .key = value.key};
  };
  settle(result);
  std::for_each(result.items.begin(), result.items.end(), settle);
  return result;
}

void Tracer::bind_parameters(Object& function, const Call& call, Frame& frame) {
  int position = function.self != nullptr ? -1 : 0;
  std::set<const Argument*> taken;
  for (const Node parameter : function.site.node()[Field::Parameters].children()) {
    const Node name = parameter_name(parameter);
    const bool rest = parameter.text().starts_with('*');
    Value value{.extent = rest ? Extent::Nothing : Extent::Same};
    if (rest) {
      for (const Argument& given : call.arguments) {
        if (!name || given.keyword.empty() == parameter.text().starts_with("**") || !taken.insert(&given).second)
          continue;
        value.items.push_back(given.value);
        value.items.back().key = given.keyword;
      }
      position = std::ssize(call.arguments);
    } else if (!name) {
      continue;
    } else if (position++ < 0) {
      value.objects = {function.self};
    } else if (const Argument* given = call.find(position - 1, name.text())) {
      taken.insert(given);
      value = given->value;
    } else if (const Node usual = parameter[Field::Value]) {
      value = evaluate(usual);
    } else {
      value = flattened(combined({}, call));  // it came through a splat
    }
    if (name) frame.variables[name.text()] = value;
  }
}

Value Tracer::call_function(Object& function, const Call& call) {
  if (open_.size() > kDeepestCalls || std::ranges::count(open_, function.site) > 0) {
    return combined({}, call);
  }
  const Node definition = function.site.node();
  Frame& frame = frames_.emplace_back(Frame{.file = function.site.file,
                                            .outer = function.frame,
                                            .function = function.site,
                                            .self = function.self,
                                            .method_of = function.of_class,
                                            .first_condition = conditions_.size()});
  const size_t chain = std::exchange(chain_, mix(mix(chain_, frame_->file->context.path()), call.node.index()));
  Frame* const caller = std::exchange(frame_, &frame);
  const int scripted = is_decorated(definition, "jit.script") ? 1 : 0;
  forward_depth_ += scripted;
  open_.push_back(function.site);
  bind_parameters(function, call, frame);
  if (definition.is(Kind::Lambda)) {
    frame.returned = evaluate(definition.last());
  } else {
    run_block(definition[Field::Body]);
  }
  open_.pop_back();
  forward_depth_ -= scripted;
  frame_ = caller;
  chain_ = chain;
  return frame.returned.value_or(combined({}, call));
}

Value Tracer::instantiate(Object& type, const Call& call) {
  if (derives_from(type, "DataLoader")) refuse(call.node, "a subclass of DataLoader may draw its batches in any way");
  Object& object = make(Object::Instance, call.node, type.site.node()[Field::Name].text());
  object.of_class = &type;
  object.is_model = derives_from(type, "Module") || derives_from(type, "Sequential");
  object.models = combined({}, call).models;
  if (derives_from(type, "Optimizer")) object.maker = "optimizer";
  if (derives_from(type, "IterableDataset")) object.maker = "IterableDataset";
  if (Object* start = find_method(type, "__init__", &object)) {
    call_function(*start, call);
    return {.objects = {&object}};
  }
  int position = 0;
  for (const Node statement : type.site.node()[Field::Body].children()) {  // the fields of a data class
    const Node field = statement.first();
    if (!field.is(Kind::Assignment) || !field[Field::Type]) continue;
    if (const Argument* given = call.find(position++, field.first().text()))
      object.fields[field.first().text()] = given->value;
  }
  if (Object* finish = find_method(type, "__post_init__", &object)) call_function(*finish, {call.node});
  return {.objects = {&object}};
}

}  // namespace offramp::ddp
