// Calls that leave the project: what they give, and which of them matter to several ranks.
#include <algorithm>

#include "rules/distributed/tracer.h"
#include "util/text.h"

namespace offramp::ddp {
namespace {

bool returns_its_argument(std::string_view name) {
  return one_of(name, {"torch.compile", "torch.nn.DataParallel", "torch.autograd.Variable",
                       "torch.nn.SyncBatchNorm.convert_sync_batchnorm", "<support>.data_parallel", "<support>.compile",
                       "<support>.cuda", "<support>.distribute", "<support>.synchronized", "<support>.shard",
                       "<support>.marked", "<support>.as_type", "<support>.then_wait"});
}

bool writes_file(std::string_view name) {
  return one_of(name, {"torch.save",
                       "torch.jit.save",
                       "torch.onnx.export",
                       "safetensors.torch.save_file",
                       "safetensors.torch.save_model",
                       "torchvision.utils.save_image",
                       "numpy.save",
                       "numpy.savez",
                       "numpy.savez_compressed",
                       "numpy.savetxt",
                       "joblib.dump",
                       "shutil.copy",
                       "shutil.copy2",
                       "shutil.copyfile",
                       "shutil.move",
                       "shutil.rmtree",
                       "os.remove",
                       "os.unlink",
                       "os.rename",
                       "os.replace",
                       "os.symlink",
                       "os.mkdir",
                       "os.makedirs",
                       "matplotlib.pyplot.savefig"});
}

bool differs_by_process(std::string_view name) {
  return one_of(top_of(name), {"time", "datetime", "timeit", "random", "uuid", "glob"}) ||
         is_under(name, "numpy.random") || name.starts_with("torch.rand") ||
         one_of(leaf_of(name), {"exists", "isfile", "isdir", "is_file", "is_dir", "listdir", "glob"});
}

bool shows_figures(std::string_view name) {
  return one_of(
      name, {"print", "format", "str", "repr", "write", "writerow", "dump", "dumps", "info", "debug", "warning", "log",
             "set_description", "set_postfix", "add_scalar", "add_scalars", "log_metric", "log_metrics"});
}

Object* outermost(Object* layer) {
  for (int depth = 0; layer->owner != nullptr && depth < 64; ++depth) layer = layer->owner;
  return layer;
}

}  // namespace

Value Tracer::report(const Call& call, bool outlives) {
  Value whole;
  for (const Argument& given : call.arguments)
    whole = either(whole, flattened(keep(given.node, given.value, outlives)));
  return whole.as(whole.extent);
}

Value Tracer::make_loader(const Call& call) {
  Object& loader = make(Object::Loader, call.node);
  for (const Object* dataset : call.at(0, "dataset").objects) {
    if (dataset->maker.contains("Iterable") || lower(dataset->maker).contains("webdataset")) {
      loader.fault = "an IterableDataset has no indices to divide among the ranks";
    }
  }
  if (call.at(1, "batch_size").text == "None" && call.find(4, "batch_sampler") == nullptr) {
    loader.fault = "with `batch_size=None` the dataset makes the batches, so they cannot be divided";
  }
  if (call.at(6, "collate_fn").extent != Extent::Nothing) loader.result.traits = kCollated;
  return {.objects = {&loader}};
}

// Returns whether the call only writes.
bool Tracer::note_output(std::string_view name, const Call& call) {
  if (forward_depth_ > 0 || on_some_ranks()) return false;
  // A file that is named after the rank is meant for each. Most functions take what they write, and then where.
  const bool path_first = call.arguments.size() == 1 || !one_of(top_of(name), {"torch", "torchvision", "safetensors"});
  if (call.at(path_first ? 0 : 1, "f").has(kPerRank)) return false;
  const auto note = [&](std::map<Site, bool>& sites, bool waits) {
    sites.emplace(site(call.node), true).first->second &= waits;
    if (waits) act_together();
  };
  const std::string_view mode = call.at(1, "mode").text;
  const bool makes_folder = one_of(leaf_of(name), {"makedirs", "mkdir"});
  if (makes_folder && call.at(-1, "exist_ok").text == "True") return true;
  if (writes_file(name) ||
      one_of(name, {"save_pretrained", "savefig", "to_csv", "write_text", "write_bytes", "mkdir", "unlink"})) {
    if (leaf_of(name) != "save_image") {
      for (const Argument& given : call.arguments) keep(given.node, given.value, false);
    }
    note(trace_.writes, handlers_ == 0);
    return true;
  }
  if (name == "builtins.open" && mode.find_first_of("wax") != std::string_view::npos) {
    note(trace_.opens, handlers_ == 0 && call.node.enclosing(Kind::WithItem, Kind::Block).is(Kind::WithItem));
  } else if (one_of(name, {"torch.load", "<support>.load"}) && call.at(0, "f").has(kDrifts) && handlers_ == 0) {
    // A name with the time in it is rank 0's, which wrote the file.
    trace_.agreed.insert(site(call.find(0, "f")->node));
    act_together();
  } else if (const Argument* download = call.find(-1, "download");
             download != nullptr && download->value.text != "False") {
    trace_.downloads.insert(site(call.node));
    act_together();
  } else if (one_of(name, {"wandb.init", "mlflow.start_run", "logging.FileHandler"}) ||
             leaf_of(name) == "SummaryWriter") {
    trace_.trackers.insert(site(call.node));
  }
  return false;
}

std::optional<Value> Tracer::call_builtin(std::string_view name, const Call& call) {
  Value first = call.at(0, "iterable");
  const Value flat = flattened(first);
  if (one_of(name, {"enumerate", "tqdm", "islice", "track", "iter"}) && call.find(0, "iterable") != nullptr) {
    if (!first.iterated) first.iterated = site(call.find(0, "iterable")->node);
    first.enumerated |= name == "enumerate";
    // A loop that shares its iterator with `next` cannot be sharded by itself.
    return name == "iter" ? item_of(first) : first;
  }
  // `zip(range(steps), loader)` is `enumerate` with a limit.
  if (name == "zip" && call.arguments.size() == 2 && one_of(callee_name(call.arguments[0].node), {"range", "count"}) &&
      first.is_whole()) {
    return call_builtin("enumerate", {call.node, {call.arguments[1]}});
  }
  if (one_of(name, {"isinstance", "hasattr", "type", "callable"})) return Value();
  if (name == "len") {
    if (first.extent == Extent::Samples && first.items.empty()) return first.as(Extent::Count);
    return first.as(first.is_whole() || !first.items.empty() ? Extent::Same : Extent::Unknown);
  }
  if (name == "float") return operate("item", flat, call, 1);
  if (name == "int")
    return flat.as(flat.extent == Extent::Mean || flat.extent == Extent::Samples ? Extent::Unknown : flat.extent);
  if (name == "sum") return flat.as(flat.extent == Extent::Samples ? Extent::Unknown : flat.extent);
  if (name == "range") return combined({}, call).is_whole() ? combined({}, call) : flat.as(Extent::Unknown);
  if (one_of(name, {"dict", "zip", "SimpleNamespace", "Namespace"})) {
    Value items{.extent = Extent::Nothing};
    for (const Argument& given : call.arguments) {
      items.items.push_back(name == "zip" ? item_of(given.value) : given.value);
      items.items.back().key = given.keyword;
    }
    if (name == "zip") return Value{.extent = Extent::Nothing, .items = {items}};
    if (name == "dict") return items;
    Object& space = make(Object::Opaque, call.node);
    for (const Value& item : items.items) space.fields[item.key] = item;
    return Value{.objects = {&space}};
  }
  if (one_of(name, {"list", "tuple"}) && !first.items.empty()) return first;
  return std::nullopt;
}

Value Tracer::call_library(std::string_view name, const Call& call) {
  const std::string_view leaf = leaf_of(name);
  if (returns_its_argument(name)) {
    Value same = call.at(0, "module");
    if (leaf == "shard") same.iterated = site(call.find(0)->node);
    return same;
  }
  if (one_of(name, {"<support>.batch_sum", "<support>.batch_mean", "<support>.agreed"})) return {};
  if (one_of(name, {"torch.utils.data.DataLoader", "<support>.data_loader"})) return make_loader(call);
  if (note_output(name, call)) return {};
  if (name == "torch.autograd.backward") note_backward(flattened(call.at(0)), {call.node, {{call.node, "inputs"}}});
  if (name == "torch.autograd.grad" && in_step() && !flattened(call.at(1, "inputs")).models.empty()) {
    refuse(call.node, "gradients that `torch.autograd.grad` returns are not synchronised");
  }
  if (one_of(name, {"absl.app.run", "fire.Fire", "typer.run"})) {
    for (Object* main : call.at(0).objects) call_object(*main, {call.node});
  }
  if (is_under(name, "torch.nn") && leaf.ends_with("Loss")) {
    Object& loss = make(Object::Loss, call.node);
    loss.result = loss_result(leaf, call, 0);
    return {.objects = {&loss}};
  }
  if (is_under(name, "torch.nn.functional") &&
      (leaf.ends_with("_loss") || leaf.contains("cross_entropy") || leaf == "kl_div")) {
    return apply_loss(loss_result(leaf, call, 2), call);
  }
  if (one_of(top_of(name), {"builtins", "tqdm", "itertools", "rich", "types", "argparse"})) {
    if (auto value = call_builtin(leaf, call)) return *value;
  }
  const Value given = combined({}, call);
  const bool takes_number =
      top_of(name) == "math" || one_of(leaf, {"isnan", "isinf", "isfinite"}) ||
      one_of(name, {"builtins.round", "builtins.min", "builtins.max", "builtins.abs", "numpy.exp"});
  const bool is_tensor_library = one_of(top_of(name), {"torch", "numpy", "torchvision", "einops", "<support>"});
  if (takes_number && (given.extent == Extent::Mean || given.extent == Extent::Sum)) return report(call, false);
  if (shows_figures(leaf) && !is_tensor_library && top_of(name) != "math") return report(call, false).as(Extent::Same);
  if (is_tensor_library && in_step()) check_batch_size(call);
  if (is_tensor_library && !given.is_whole()) return operate(leaf, flattened(call.at(0, "input")), call, 1);
  return call_unknown(name, {}, call);
}

Value Tracer::call_method(const Value& object, std::string_view name, const Call& call) {
  const Value flat = flattened(object);
  if (name == "backward") {
    note_backward(flat, call);
    return {};
  }
  if (name == "step" && forward_depth_ == 0) {
    Value loss;
    for (Object* closure : call.at(0, "closure").objects) {
      if (closure->type == Object::Function) loss = call_function(*closure, {call.node});
    }
    note_step(object, call);
    return loss;
  }
  if (one_of(name, {"scale", "scale_loss"}) && call.find(0) != nullptr) return call.at(0);
  if (one_of(name, {"parameters", "named_parameters"})) {
    Value weights;
    for (Object* model : flat.objects) weights.models.insert(outermost(model));
    return weights;
  }
  if (one_of(name, {"to", "cuda", "npu", "cpu", "train", "eval", "float", "half", "double", "bfloat16", "apply",
                    "requires_grad_"})) {
    for (Object* model : object.objects) model->is_model |= model->type == Object::Opaque && name != "requires_grad_";
    return object;
  }
  if (one_of(name, {"append", "extend", "add", "update", "add_param_group"}) && is_statement(call.node)) {
    Value container = object;
    for (const Argument& given : call.arguments) {
      const Value item = object.of_step && !trace_.kept.contains(site(unwrap(given.node)))
                             ? given.value
                             : keep(given.node, given.value, true);
      if (name == "update" && !item.items.empty()) {
        for (const Value& entry : item.items) {
          std::erase_if(container.items, [&](const Value& old) { return old.key == entry.key; });
          container.items.push_back(entry);
        }
      } else if (object.objects.empty()) {
        container.items = {container.items.empty() ? flattened(item) : either(item_of(container), flattened(item))};
      } else if (!flattened(item).is_whole()) {
        container.extent = Extent::Unknown;
      }
    }

    assign(receiver(call.node), container);
    return {};
  }
  if (!object.items.empty() && one_of(name, {"values", "items", "get", "pop", "copy"})) {
    if (name == "items")
      return {.extent = Extent::Nothing, .items = {{.extent = Extent::Nothing, .items = {Value(), item_of(object)}}}};
    return one_of(name, {"get", "pop"}) ? item_of(object) : object;
  }
  if (!flat.has(kPerRank) && note_output(name, call)) return {};
  if (shows_figures(name) && flat.is_whole()) return report(call, false).as(Extent::Same);
  if (in_step()) check_batch_size(call);
  if (!flat.is_whole()) return operate(name, flat, call, 0);
  return call_unknown(name, object, call);
}

// What nothing is known of works row by row, or gives a new object.
Value Tracer::call_unknown(std::string_view name, const Value& object, const Call& call) {
  Value value = combined(object, call);
  if (differs_by_process(name) && (in_step() || !name.contains("rand"))) value.traits |= kDrifts;
  if (top_of(name) == "tempfile" || name == "os.getpid" || (top_of(name) == "os" && names_rank(call.at(0).text)))
    value.traits |= kPerRank;
  if (value.extent == Extent::Samples && (lower(name).contains("loss") || name.contains("criteri"))) {
    return apply_loss({.extent = Extent::Mean, .traits = kInexact}, call);
  }
  if (value.extent > Extent::Count && is_statement(call.node)) return report(call, true);
  if (value.extent == Extent::Count) return value.as(Extent::Samples);
  if (!value.is_whole()) return value.as(value.extent == Extent::Samples ? Extent::Samples : Extent::Unknown);
  Object& made = make(Object::Opaque, call.node);
  if (name == "copy.deepcopy" && !call.at(0).objects.empty()) {
    const Object& original = **call.at(0).objects.begin();
    made = {.type = original.type,
            .site = made.site,
            .fields = original.fields,
            .frame = original.frame,
            .of_class = original.of_class,
            .is_model = original.is_model};
    return {.objects = {&made}};
  }
  made.maker = name;
  made.is_model |= is_under(name, "torch.nn") && !name.contains("Parameter") && !name.contains("functional");
  for (const Argument& given : call.arguments) {
    for (Object* model : given.value.objects) {
      if (model->is_model && lower(name).contains("optim")) value.models.insert(outermost(model));
    }
  }
  made.models = value.models;

  value.objects = {&made};
  return value;
}

}  // namespace offramp::ddp
