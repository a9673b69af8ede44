// The events of training: a backward pass, a step, a value that is kept, and a meeting of the ranks.
#include "rules/distributed/tracer.h"

#include <algorithm>

#include "util/text.h"

namespace offramp::ddp {
namespace {

bool is_optimizer(const Object& object, Node named) {
  const std::string maker = lower(object.maker);
  if (maker.contains("sched") || maker.contains("scaler") || object.is_model) return false;
  return maker.contains("optim") || (!object.models.empty() && lower(named.text()).contains("opt"));
}

// Whether `call` is under an `if` that has no other backward pass.
bool is_optional(Node call) {
  const Node branch = call.enclosing(Kind::If, Kind::For, Kind::Function);
  return branch.is(Kind::If) &&
         !branch.walk().find([&](Node other) { return other != call && callee_name(other) == "backward"; });
}

}  // namespace

Tracer::Tracer(Program& program, Trace& trace, std::set<Site> sharded, bool adds_sums)
    : program_(program), trace_(trace), sharded_(std::move(sharded)), adds_sums_(adds_sums) {}

void Tracer::run_script(File& file) {
  script_ = &file;
  run_file(file, frames_.emplace_back());
}

bool Tracer::in_step() const {
  return std::ranges::any_of(loader_loops_, [&](const OpenLoop& loop) { return sharded_.contains(loop.iterated); });
}

bool Tracer::on_some_ranks() const {
  return std::ranges::any_of(conditions_, [](const Condition& each) { return each.value.has(kPerRank); });
}

void Tracer::refuse(Node at, std::string reason) { trace_.obstacles.emplace(site(at), std::move(reason)); }

// The ranks meet here, so all must have taken the same way.
void Tracer::act_together() {
  acting_.insert(open_.begin(), open_.end());
  for (const auto& [place, value] : conditions_) {
    if (!value.is_whole()) {
      trace_.obstacles.emplace(place, "this depends on a rank's own samples, so the ranks could take different ways");
    } else if (value.has(kPerRank)) {
      trace_.obstacles.emplace(place, "only some ranks would pass this, and wait there for the others");
    } else if (value.has(kDrifts) && !place.node().is(Kind::For)) {
      trace_.decisions.insert(place);
    }
  }
}

// What is set under a condition depends on it.
Value Tracer::under_conditions(Value value, size_t from) const {
  for (size_t i = from; i < conditions_.size() && forward_depth_ == 0; ++i) {
    value.traits |= conditions_[i].value.traits & kVaries;
    if (!conditions_[i].value.is_whole() && value.is_whole() && value.objects.empty()) value.extent = Extent::Unknown;
  }
  return value;
}

Value Tracer::keep(Node expression, const Value& value, bool outlives) {
  if (forward_depth_ > 0) return value;
  expression = unwrap(expression);
  if (expression.is(Kind::Tuple, Kind::List, Kind::Dict) && !value.items.empty()) {
    Value whole{.extent = Extent::Nothing};
    Node item = expression.first();
    for (const Value& part : value.items) {
      whole.items.push_back(keep(item.is(Kind::Pair) ? item.last() : item, part, outlives));
      whole.items.back().key = part.key;
      item = item.next();
    }
    return whole;
  }
  const Value flat = flattened(value);
  if (flat.is_whole()) {
    if (flat.extent == Extent::Same && flat.has(kDrifts)) trace_.kept[site(expression)].insert(Extent::Same);
    return value;
  }
  const bool together = handlers_ == 0 && !on_some_ranks() &&
                        std::ranges::all_of(conditions_, [](const Condition& each) { return each.value.is_whole(); });
  const bool plain = value.is_reducible() && value.items.empty() && !value.has(kCoupled) &&
                     !expression.is(Kind::ListSplat, Kind::DictSplat, Kind::Generator) &&
                     !(value.extent == Extent::Count && value.has(kCollated));
  if (!together || !plain || (outlives && !adds_sums_ && value.extent != Extent::Mean)) {
    // What is worked out later from a total is reported where that is added up.
    if (!flat.has(kReported)) trace_.unproven.insert(site(expression));
    trace_.keeps_unproven |= outlives && in_step();
    return {.extent = Extent::Unknown, .traits = static_cast<uint8_t>(flat.traits | kReported)};
  }
  trace_.kept[site(expression)].insert(value.extent == Extent::Mean ? Extent::Mean : Extent::Sum);
  act_together();
  return {.traits = kReduced};
}

void Tracer::note_backward(const Value& loss, const Call& call) {
  const auto [entry, fresh] = trace_.losses.emplace(site(call.node), loss);
  if (!fresh) entry->second = either(entry->second, loss);
  if (loader_loops_.empty()) {
    return refuse(call.node,
                  "this does not train within a `for` loop over one DataLoader, so there is nothing to shard");
  }
  if (loader_loops_.size() > 1) return refuse(call.node, "this trains within loops over two loaders");
  if (!receiver(call.node) || call.find(0, "gradient") != nullptr || call.find(-1, "create_graph") != nullptr ||
      call.find(-1, "inputs") != nullptr) {
    refuse(call.node, "only a plain `loss.backward()` can be synchronised");
  }
  Trace::Loop& loop = trace_.loops[loader_loops_.back().iterated];
  loop.loaders.insert(loader_loops_.back().loaders.begin(), loader_loops_.back().loaders.end());
  loop.may_evaluate |= is_optional(call.node);
  act_together();
}

void Tracer::note_step(const Value& stepped, const Call& call) {
  bool steps = false;
  for (const Argument& given : {Argument{callee(call.node), {}, stepped},
                                call.arguments.empty() ? Argument{call.node.missing()} : call.arguments[0]}) {
    for (Object* object : given.value.objects) {
      if (!is_optimizer(*object, given.node)) continue;
      steps = true;
      trace_.optimizers.insert(object);
      if (object->maker.ends_with("LBFGS")) refuse(call.node, "LBFGS searches by the loss, which differs by rank");
    }
  }
  if (steps && !loader_loops_.empty() && trace_.loops.contains(loader_loops_.back().iterated)) {
    trace_.loops[loader_loops_.back().iterated].steps = true;
  }
  // A scheduler's figure sets the learning rate, which must be one for all.
  for (const Argument& given : call.arguments) {
    if (steps) break;
    const Value figure = keep(given.node, given.value, false);
    if (!flattened(figure).is_whole()) refuse(given.node, "this figure of a rank's own samples steers the training");
    if (figure.has(kDrifts)) trace_.agreed.insert(site(given.node));
  }
  act_together();
}

}  // namespace offramp::ddp
