// Statements. Both ways of a branch are taken, and a loop runs twice, so that it sees what it left behind.
#include <algorithm>
#include <utility>

#include "rules/distributed/tracer.h"
#include "util/text.h"

namespace offramp::ddp {
namespace {

bool is_unpacking(Node target) {
  return target.is(Kind::PatternList, Kind::TuplePattern, Kind::ListPattern, Kind::Tuple, Kind::List);
}

bool mentions_text(Node expression, std::string_view text) {
  return static_cast<bool>(expression.walk().find([&](Node part) { return part.text() == text; }));
}

bool is_declared_outside(Node name) {
  const Node function = name.enclosing(Kind::Function);
  return static_cast<bool>(function[Field::Body].children().find([&](Node statement) {
    return statement.is(Kind::Global, Kind::Nonlocal) && mentions_text(statement, name.text());
  }));
}

Objects loaders_in(const Value& value) {
  Objects loaders;
  for (Object* object : value.objects) {
    if (object->type == Object::Loader) loaders.insert(object);
  }
  return loaders;
}

}  // namespace

void Tracer::run_file(File& file, Frame& frame) {
  frame.file = &file;
  trace_.files.insert(&file);
  Frame* const caller = std::exchange(frame_, &frame);
  run_block(file.tree.root());
  frame_ = caller;
}

void Tracer::run_block(Node block) {
  for (const Node statement : block.children()) run_statement(without_decorators(statement));
}

void Tracer::run_statement(Node statement) {
  switch (statement.kind()) {
    case Kind::ExpressionStatement:
      for (const Node part : statement.children()) evaluate(part);
      break;
    case Kind::If:
      if (!is_main_guard(statement) || frame_->file == script_) run_branches(statement);
      break;
    case Kind::For:
      run_for(statement);
      break;
    case Kind::While:
      run_loop_body(statement);
      break;
    case Kind::With:
      for (const Node item : statement.first().children()) {
        const Node entered = unwrap(item.first());
        const Value value = evaluate(entered.is(Kind::AsPattern) ? entered.first() : entered);
        if (entered.is(Kind::AsPattern)) assign(entered.last().first(), value);
      }
      run_block(statement[Field::Body]);
      break;
    case Kind::Try:
    case Kind::Match:
      run_try(statement);
      break;
    case Kind::Return:
    case Kind::Break:
    case Kind::Continue:
      run_jump(statement);
      break;
    case Kind::Import:
    case Kind::ImportFrom:
      run_import(statement);
      break;
    case Kind::Function:
      frame_->variables[statement[Field::Name].text()] = make_function(statement);
      break;
    case Kind::Class:
      run_class(statement);
      break;
    default:
      break;
  }
}

// An `if`, `elif` or `else`, with the clauses that follow it.
void Tracer::run_branches(Node clause) {
  if (!clause) return;
  if (clause.is(Kind::Else)) return run_block(clause[Field::Body]);
  const Node test = clause[Field::Condition];
  conditions_.push_back({site(test), flattened(evaluate(test))});
  ++frame_->open_branches;
  Variables other = frame_->variables;
  run_block(clause[Field::Consequence]);
  std::swap(other, frame_->variables);
  run_branches(clause.is(Kind::If) ? clause[Field::Alternative] : clause.next());
  merge(frame_->variables, other);
  --frame_->open_branches;
  conditions_.pop_back();
}

void Tracer::run_for(Node loop) {
  const Value iterable = evaluate(loop[Field::Right]);
  const Objects loaders = iterable.items.empty() ? loaders_in(iterable) : Objects();
  Value item = item_of(iterable);
  if (!loaders.empty()) {
    const Site iterated = iterable.iterated ? iterable.iterated : site(loop[Field::Right]);
    loader_loops_.push_back({iterated, loaders});
    item = {.traits = kDrifts};
    if (sharded_.contains(iterated)) {
      item = {.extent = Extent::Samples};
      for (const Object* loader : loaders) item.traits |= loader->result.traits;
      Trace::Loop& known = trace_.loops[iterated];
      known.loaders.insert(loaders.begin(), loaders.end());
      if (iterable.has(kTwoWays)) refuse(loop[Field::Right], "this loader is wrapped in one case and not in another");
      act_together();
    }
    if (iterable.enumerated) item = {.extent = Extent::Nothing, .items = {Value(), item}};
  }
  // The ranks may differ in how many samples they have, and so in how often this runs.
  conditions_.push_back({site(loop), {.extent = iterable.is_whole() ? Extent::Same : Extent::Unknown}});
  for (int turn = 0; turn < (forward_depth_ > 0 ? 1 : 2); ++turn) {
    // What is left from an earlier batch has that batch's weights.
    for (auto& [name, value] : frame_->variables) {
      if (!loaders.empty() && sharded_.contains(loader_loops_.back().iterated) && value.is_reducible())
        value.extent = Extent::Unknown;
    }
    assign(loop[Field::Left], item);
    run_loop_body(loop);
  }
  conditions_.pop_back();
  if (!loaders.empty()) loader_loops_.pop_back();
  run_block(loop[Field::Alternative][Field::Body]);
}

void Tracer::run_loop_body(Node loop) {
  open_.push_back(site(loop));
  const Node test = loop[Field::Condition];
  for (int turn = 0; turn < (test ? 2 : 1); ++turn) {
    if (test) conditions_.push_back({site(test), flattened(evaluate(test))});
    run_block(loop[Field::Body]);
    if (test) conditions_.pop_back();
  }
  open_.pop_back();
}

// Also a `match`: every block may run.
void Tracer::run_try(Node statement) {
  if (statement.is(Kind::Try)) run_block(statement[Field::Body]);
  const Node clauses = statement.is(Kind::Try) ? statement : statement[Field::Body];
  for (const Node clause : clauses.children()) {
    if (clause.is(Kind::Block)) continue;
    const int handles = clause.is(Kind::Except, Kind::Finally) ? 1 : 0;
    const Variables before = frame_->variables;
    handlers_ += handles;
    ++frame_->open_branches;
    run_block(clause.last());
    --frame_->open_branches;
    handlers_ -= handles;
    merge(frame_->variables, before);
    const bool swallows = clause.is(Kind::Except) && !clause.text().contains("KeyboardInterrupt") &&
                          !clause.last().last().is(Kind::Raise);
    if (swallows && in_step() && statement[Field::Body].text().contains(".backward(")) {
      refuse(clause, "a rank that goes on after an error in its step falls out of step with the others");
    }
  }
}

void Tracer::run_jump(Node statement) {
  if (statement.is(Kind::Return)) {
    const Value value = statement.first() ? evaluate(statement.first()) : Value{.extent = Extent::Nothing};
    const Value seen = under_conditions(value, frame_->first_condition);
    frame_->returned = frame_->returned ? either(*frame_->returned, seen) : seen;
  }
  const Site left = statement.is(Kind::Return) ? frame_->function : site(statement.enclosing(Kind::For, Kind::While));
  if (acting_.contains(left) && forward_depth_ == 0) act_together();
}

Value Tracer::package_at(const std::string& stem) {
  Object*& package = packages_[stem];
  if (package == nullptr) {
    package =
        &trace_.objects.emplace_back(Object{.type = Object::Package, .maker = stem, .frame = &frames_.emplace_back()});
    File* file = program_.file(stem + ".py");
    if (file == nullptr) file = program_.file(path_in(stem, "__init__.py"));
    if (file != nullptr && file != script_) run_file(*file, *package->frame);
  }
  return {.objects = {package}};
}

Value Tracer::import_module(std::string_view dotted) {
  Context& context = frame_->file->context;
  const auto stem = program_.locate(context.path(), dotted);
  if (stem && !context.usual_name(context.keep(std::string(dotted))).starts_with("<support>")) return package_at(*stem);
  return {.library = std::string(dotted)};
}

void Tracer::run_import(Node statement) {
  for (const Node item : statement.children()) {
    if (item.is(Kind::Wildcard)) {
      for (const Object* package : import_module(statement[Field::ModuleName].text()).objects) {
        if (package->frame != frame_) merge(frame_->variables, package->frame->variables);
      }
    }
    if (item.field() != Field::Name) continue;
    const ImportedName name = imported_name(item);
    Value value = import_module(name.module.empty() ? name.meaning : name.module);
    if (!name.module.empty())
      value = member(value, frame_->file->context.keep(std::string(leaf_of(name.loaded))), item);
    frame_->variables[name.bound.text()] = value;
  }
}

void Tracer::run_class(Node definition) {
  Object& type = make(Object::Class, definition);
  type.bases.clear();
  for (const Node base : definition[Field::Superclasses].children()) type.bases.push_back(evaluate(base));
  Frame body{.file = frame_->file, .outer = frame_};
  Frame* const around = std::exchange(frame_, &frames_.emplace_back(body));
  run_block(definition[Field::Body]);
  type.fields = frame_->variables;
  for (const auto& [name, value] : type.fields) {
    for (Object* method : value.objects) {
      if (method->type != Object::Function || method->frame != frame_) continue;
      method->frame = around;
      method->of_class = &type;
    }
  }
  frame_ = around;
  frame_->variables[definition[Field::Name].text()] = {.objects = {&type}};
}

// The right side of `total = total + x`, in which all but `total` is kept.
Value Tracer::keep_operands(Node expression, std::string_view total) {
  expression = unwrap(expression);
  if (!mentions_text(expression, total)) return keep(expression, evaluate(expression), true);
  if (!expression.is(Kind::Binary)) return evaluate(expression);
  const Value left = flattened(keep_operands(expression.first(), total));
  return arithmetic(left, operator_of(expression), flattened(keep_operands(expression.last(), total)));
}

Value Tracer::run_assignment(Node assignment) {
  const Node target = assignment[Field::Left];
  const Node source = assignment[Field::Right];
  if (!source) return {};
  const bool adds =
      in_step() && unwrap(source).is(Kind::Binary) && mentions_text(source, target.text()) && !evaluate(target).of_step;
  Value value = adds ? keep_operands(source, target.text()) : evaluate(source);
  // `history[step] = loss` outlives the step as a sum does.
  if (target.is(Kind::Subscript) && !value.is_whole()) {
    const Value container = evaluate(target.first());
    if (!container.of_step && container.extent != Extent::Samples) value = keep(source, value, true);
  }
  value.of_step = in_step() && !adds;
  for (const std::string_view name : split(frame_->file->context.project().options.model, ',')) {
    const bool named = !name.empty() && (target.text() == trim(name) || last_name(target) == trim(name));
    if (named && !source.is(Kind::None) && forward_depth_ == 0) trace_.named_models.insert(site(source));
  }
  assign(target, value);
  return value;
}

void Tracer::run_update(Node update) {
  const Node target = update.first();
  const Value before = evaluate(target);
  Value added = evaluate(update.last());
  const bool outlives = !before.of_step && !before.is_reducible() && before.extent != Extent::Samples;
  if (outlives || trace_.kept.contains(site(unwrap(update.last())))) added = keep(update.last(), added, true);
  const std::string_view operation = operator_of(update);
  Value value = arithmetic(flattened(before), operation.substr(0, operation.size() - 1), flattened(added));
  value.of_step = before.of_step;
  assign(target, value);
}

void Tracer::assign(Node target, const Value& value) {
  target = unwrap(target);
  if (is_unpacking(target)) {
    const bool paired = std::distance(target.children().begin(), target.children().end()) == std::ssize(value.items);
    size_t position = 0;
    for (const Node part : target.children()) {
      Value item = paired ? value.items[position++] : flattened(value);
      item.traits |= value.traits;
      item.of_step = in_step();
      assign(part.is(Kind::ListSplatPattern) ? part.first() : part, item);
    }
  } else if (target.is(Kind::Identifier)) {
    Frame* holder = frame_;
    if (frame_->outer != nullptr && is_declared_outside(target)) {
      holder = frame_->outer;
      while (holder->outer != nullptr && !holder->variables.contains(target.text())) holder = holder->outer;
    }
    if (holder == frame_) holder->variables.erase(target.text());
    merge(holder->variables,
          {{target.text(), under_conditions(value, holder == frame_ ? frame_->first_condition : 0)}});
  } else if (target.is(Kind::Attribute)) {
    for (Object* object : evaluate(target.first()).objects) {
      Variables& fields = object->type == Object::Package ? object->frame->variables : object->fields;
      if (frame_->open_branches == 0) fields.erase(last_name(target));
      merge(fields, {{last_name(target), under_conditions(value)}});
      for (Object* layer : flattened(value).objects) {
        if (object->is_model && layer != object && layer->site != object->site) layer->owner = object;
      }
    }
  } else if (target.is(Kind::Subscript)) {
    Value container = evaluate(target.first());
    const std::string_view key = plain_string(target.last()).value_or("");
    const auto item = std::ranges::find_if(container.items, [&](const Value& each) { return each.key == key; });
    Value& slot = item == container.items.end() ? container.items.emplace_back(value) : *item;
    slot = either(slot, value);
    slot.key = key;
    assign(target.first(), container);
  }
}

}  // namespace offramp::ddp
