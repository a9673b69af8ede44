// What PyTorch's operations and losses make of a slice of the batch.
#include <format>

#include "rules/distributed/tracer.h"
#include "util/text.h"

namespace offramp::ddp {
namespace {

bool keeps_value(std::string_view name) {
  return one_of(name, {"item", "detach", "clone", "numpy", "tolist", "squeeze", "unsqueeze", "view", "reshape", "long",
                       "type", "type_as", "contiguous", "neg", "tensor", "as_tensor", "stack", "sum", "mean"});
}

std::string_view operator_for(std::string_view name) {
  if (name.ends_with('_')) name.remove_suffix(1);
  if (one_of(name, {"add", "sub"})) return "+";
  if (name == "mul") return "*";
  return one_of(name, {"div", "true_divide"}) ? "/" : "";
}

bool names_batch_size(std::string_view name) {
  const std::string plain = replace_all(lower(name), "_", "");
  return plain.ends_with("batchsize") || one_of(plain, {"bs", "bsz", "batch"});
}

}  // namespace

// All that goes into a call, as one value.
Value Tracer::combined(const Value& object, const Call& call) {
  Value all;
  std::set<Extent> extents;
  const auto add = [&](const Value& value) {
    const Value flat = flattened(value);
    // A size list such as `(n, 100)` counts by its items.
    for (const Value& item : value.items) extents.insert(flattened(item).extent);
    extents.insert(value.extent);
    all.traits |= flat.traits;
    all.models.insert(flat.models.begin(), flat.models.end());
  };
  add(object);
  for (const Argument& given : call.arguments) add(given.value);
  std::erase_if(extents, [](Extent extent) { return extent <= Extent::Same; });
  if (extents.contains(Extent::Samples)) {
    all.extent = Extent::Samples;
    if (*extents.rbegin() > Extent::Count) all.traits |= kInexact;
  } else if (!extents.empty()) {
    all.extent = extents.size() == 1 ? *extents.begin() : Extent::Unknown;
  }
  return all;
}

// `tensor.name(...)`, or `torch.name(tensor, ...)`, whose options start at `first_option`.
Value Tracer::operate(std::string_view name, const Value& tensor, const Call& call, int first_option) {
  Value all = combined(tensor, call);
  const Argument* option = call.find(first_option, "dim");
  if (option == nullptr) option = call.find(-1, "axis");
  if (const std::string_view operation = operator_for(name); !operation.empty()) {
    return arithmetic(tensor, operation, flattened(call.at(first_option, "other")));
  }
  if (one_of(name, {"dim", "ndimension", "is_tensor", "keys"})) return {};
  if (all.extent == Extent::Count && !one_of(name, {"tensor", "as_tensor", "item"})) return all.as(Extent::Samples);
  if (all.extent != Extent::Samples) {
    if (one_of(name, {"clamp", "clamp_min"}) && all.extent == Extent::Sum) return all;  // a divisor kept from zero
    if (one_of(name, {"isnan", "isinf", "isfinite"}) && first_option == 0)
      return keep(receiver(call.node), tensor, false);
    return all.as(keeps_value(name) ? all.extent : Extent::Unknown);
  }
  if (name == "size" && option == nullptr) return member(tensor, "shape", call.node);
  if (name == "size") return option->node.text() == "0" ? all.as(Extent::Count) : Value();
  if (one_of(name, {"numel", "nelement"})) return all.as(all.has(kInexact) ? Extent::Sum : Extent::Count);
  if (name == "item") return all.as(Extent::Unknown);
  const Node other = option != nullptr ? option->node : call.node.missing();
  const bool pairs_rows = one_of(name, {"cdist", "pdist"}) ||
                          (one_of(name, {"mm", "matmul"}) && (last_name(other) == "T" || callee_name(other) == "t") &&
                           !option->value.is_whole());
  if (pairs_rows) all.traits |= kCoupled;
  const bool swaps_rows = name == "transpose" && (other.text() == "0" || call.at(first_option + 1).text == "0");
  if (swaps_rows || name == "t" || (name == "permute" && other.is(Kind::Integer) && other.text() != "0"))
    all.traits |= kCollated;
  if (other && all.has(kCollated) && one_of(name, {"sum", "mean"})) all.traits |= kInexact;

  const Node dimension = other.is(Kind::Tuple, Kind::List) ? other.first() : other;
  const bool over_batch =
      name == "norm" ? call.find(first_option + 1, "dim") == nullptr : !other || dimension.text() == "0";
  if (over_batch && one_of(name, {"sum", "count_nonzero", "nansum"})) return all.as(Extent::Sum);
  if (over_batch && name == "mean") return all.as(Extent::Mean);
  if (over_batch && one_of(name, {"max", "min", "amax", "amin", "std", "var", "norm", "median", "prod", "any", "all",
                                  "logsumexp", "unique"})) {
    return all.as(Extent::Unknown);
  }
  return all;
}

// How a loss of PyTorch's reduces, by its options.
Value Tracer::loss_result(std::string_view name, const Call& call, int weight_position) {
  const Argument* reduction = call.find(-1, "reduction");
  std::string_view how = reduction != nullptr ? reduction->value.text : "mean";
  if (call.at(-1, "size_average").text == "False") how = "sum";
  if (call.at(-1, "reduce").text == "False") how = "none";
  if (call.find(-1, "**") != nullptr) how = "";
  Value result{.extent = one_of(how, {"mean", "batchmean"}) ? Extent::Mean
                         : how == "sum"                     ? Extent::Sum
                         : how == "none"                    ? Extent::Samples
                                                            : Extent::Unknown};
  // These divide by the weights of the targets that count, not by the number of samples.
  const bool weighs =
      one_of(name, {"CrossEntropyLoss", "NLLLoss", "cross_entropy", "nll_loss"}) &&
      (call.at(weight_position, "weight").extent != Extent::Nothing || call.find(-1, "ignore_index") != nullptr);
  if (weighs && result.extent == Extent::Mean) result.traits = kInexact;
  return result;
}

Value Tracer::apply_loss(const Value& result, const Call& call) {
  Value value = combined({}, call);
  if (value.is_whole()) return value;
  value.traits |= result.traits;
  return value.as(value.extent == Extent::Samples ? result.extent : Extent::Unknown);
}

// A tensor that is shaped by the configured batch size no longer fits a rank's slice.
void Tracer::check_batch_size(const Call& call) {
  const std::string_view name = callee_name(call.node);
  if (!one_of(name, {"view", "reshape", "zeros", "ones", "full", "empty", "randn", "rand", "randperm", "arange",
                     "expand", "repeat", "normal", "randint", "new_zeros", "new_ones", "new_full", "eye"})) {
    return;
  }
  for (const Argument& given : call.arguments) {
    const bool listed = given.node.is(Kind::Tuple, Kind::List) && !given.value.items.empty();
    const Node size = listed ? given.node.first() : given.node;
    if (names_batch_size(last_name(size)) && (listed ? given.value.items[0] : given.value).is_whole() &&
        sharded_.contains(loader_loops_.back().iterated)) {
      refuse(size, std::format("`{}` is the size of the whole batch, but a rank has only a slice; take the size from "
                               "the batch, as in `x.size(0)`",
                               size.text()));
    }
  }
}

}  // namespace offramp::ddp
