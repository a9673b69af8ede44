#include "rules/distributed/plan.h"

#include <algorithm>
#include <format>

#include "rules/distributed/rules.h"
#include "rules/distributed/tracer.h"
#include "rules/engine/layout.h"
#include "util/error.h"
#include "util/text.h"

namespace offramp {
namespace ddp {
namespace {

bool starts_ranks(std::string_view name) {
  return one_of(name, {"<support>.start_ranks", "torch.distributed.init_process_group",
                       "torch.distributed.init_device_mesh", "accelerate.Accelerator", "transformers.Trainer",
                       "transformers.Seq2SeqTrainer", "deepspeed.initialize", "horovod.torch.init"}) ||
         one_of(leaf_of(name), {"DistributedDataParallel", "FullyShardedDataParallel"}) ||
         (top_of(name).contains("lightning") && one_of(leaf_of(name), {"Trainer", "Fabric"}));
}

// The first node of the traced files that passes a test.
template <class Test>
Site find_in(const Trace& trace, const Test& test) {
  Site found;
  for (File* file : trace.files) {
    const Node node = file->tree.root().walk().find([&](Node each) { return test(file->context, each); });
    if (node && (!found || file->context.path() < found.file->context.path())) found = {file, node.index()};
  }
  return found;
}

Site distributed_at(const Trace& trace) {
  return find_in(trace, [](Context& context, Node call) { return starts_ranks(context.called(call)); });
}

// What stands in the way wherever it is written.
std::string_view standing_obstacle(Context& context, Node node) {
  if (node.is(Kind::Subscript) && is_store(node) &&
      plain_string(node.last()).value_or("").ends_with("_VISIBLE_DEVICES")) {
    return "this hides cards from the ranks; set it where the job is started instead";
  }
  const std::string_view name = context.called(node);
  if (name.starts_with("torch.nn.Embedding") && keyword_value(node, "sparse").is(Kind::True)) {
    return "HCCL cannot add up sparse gradients";
  }
  if (name.starts_with("torch.utils.checkpoint.checkpoint") && !keyword_value(node, "use_reentrant").is(Kind::False)) {
    return "DistributedDataParallel cannot see into a reentrant checkpoint; pass `use_reentrant=False`";
  }
  return {};
}

bool is_bare_call(Node statement) { return statement.first().is(Kind::Call) && is_statement(statement.first()); }

// In a package, most files that do something on import or can be run are not for training.
bool may_be_script(Context& context) {
  const std::string_view name = module_leaf(context.path());
  if (name.starts_with("test_") || name.ends_with("_test")) return false;
  const bool runs = has_main_guard(context) || works_on_import(context);
  if (!context.project().modules.is_package(folder_of(context.path())))
    return runs || context.root().children().find(is_bare_call);
  return runs && (context.mentions("backward(") || has_word(context.root().text(), "train") || name.contains("main"));
}

// `Net().to(device)` for `Net()`.
Site with_moves(Site made) {
  Node node = made.node();
  while (one_of(callee_name(call_of(node.parent())), {"to", "cuda", "npu", "train"}) && node.parent().first() == node) {
    node = call_of(node.parent());
  }
  return {made.file, node.index()};
}

class Planner {
 public:
  Planner(const ProjectView& project, const std::vector<PythonSource>& sources)
      : options_(project.options), sources_(sources), program_(project, sources) {}

  Conversion plan() {
    if (File* script = choose_script()) convert(*script);
    return std::move(conversion_);
  }

 private:
  void remark(Site at, const Rule& rule, Level level, std::string message, std::string remedy) {
    conversion_.files[at.file->context.path()].remarks.push_back(
        {at.index, &rule, level, std::move(message), std::move(remedy)});
  }

  void ask(Site at, std::string message, std::string remedy) {
    remark(at, kChoice, Level::Manual, std::move(message), std::move(remedy));
    blocked_ = true;
  }

  void refuse(Site at, std::string_view reason) {
    if (at.file->context.recorder().ignores(kBlocked, at.node().begin())) return;
    remark(at, kBlocked, Level::Manual, std::format("not converted to several devices: {}", reason),
           "Change this and port again, or convert the script by hand. If it is harmless, add "
           "`# offramp: ignore[ddp-blocked]` to the line.");
    blocked_ = true;
  }

  void wrap(Site at, Conversion::Wrap edit) {
    edit.node = at.index;
    // A file that two scripts share may have been converted with the other.
    Context& context = at.file->context;
    const std::string done = "<support>." + edit.function;
    if (context.called(call_taking(at.node())) != done && context.called(at.node()) != done)
      wraps_.emplace(std::pair(at, edit.function), edit);
  }

  static Site top_of_file(File& file) { return {&file, file.tree.root().index()}; }

  Trace follow(File& script, const std::set<Site>& sharded = {}, bool adds_sums = true) {
    Trace trace;
    Tracer(program_, trace, sharded, adds_sums).run_script(script);
    return trace;
  }

  File* choose_script() {
    std::vector<File*> runnable;
    File* with_torch = nullptr;
    for (const PythonSource& source : sources_) {
      File* file = program_.file(source.path);
      if (file == nullptr) continue;
      if (with_torch == nullptr && imports_torch_itself(file->context)) with_torch = file;
      if (options_.main_script.empty() ? may_be_script(file->context) : source.path == options_.main_script)
        runnable.push_back(file);
    }
    std::vector<File*> training;
    std::set<File*> imported;
    std::set<Site> distributed;
    for (File* file : runnable) {
      const Trace trace = follow(*file);
      const Site start = distributed_at(trace);
      if (start) distributed.insert(start);
      if (start || trace.losses.empty()) continue;
      training.push_back(file);
      for (File* other : trace.files) {
        if (other != file && !has_main_guard(other->context)) imported.insert(other);
      }
    }
    std::erase_if(training, [&](File* file) { return imported.contains(file); });
    if (training.size() == 1 && distributed.empty()) return training.front();
    std::vector<std::string> paths;
    for (const File* file : training) paths.push_back(file->context.path());
    for (const Site start : distributed) {
      paths.push_back(start.file->context.path());
      if (start.file->context.called(start.node()).starts_with("<support>")) continue;
      remark(start, kAlready, Level::Advice, "this is distributed already, and is left so", "Start it as before.");
    }
    if (!training.empty()) {
      ask(top_of_file(*training.front()),
          std::format("several scripts train ({}), so --main must name one", join(paths, ", ")),
          "Name the script to convert with `--main FILE`.");
    } else if (distributed.empty() && with_torch != nullptr) {
      ask(top_of_file(runnable.empty() ? *with_torch : *runnable.front()),
          "not converted to several devices: no script was found that reaches a call of backward()",
          options_.main_script.empty() ? "Name the script with `--main FILE`." : "Convert it by hand.");
    }
    return nullptr;
  }

  void convert(File& script) {
    std::set<Site> sharded;
    for (const auto& [iterated, loop] : follow(script).loops) sharded.insert(iterated);
    Trace trace = follow(script, sharded);
    // A total of all ranks over a count of one would be worse than one rank's ratio.
    if (trace.keeps_unproven) trace = follow(script, sharded, false);
    if (!options_.model.empty() && trace.named_models.empty()) {
      throw Error(std::format("--model: {} assigns nothing to {}", script.context.path(), options_.model));
    }
    for (const auto& [at, reason] : trace.obstacles) refuse(at, reason);
    check_unreached(trace);
    plan_loops(trace);
    if (!blocked_) plan_models(trace);
    plan_losses(trace);
    plan_figures(trace);
    plan_outputs(trace);
    if (blocked_) {
      for (auto& [path, part] : conversion_.files) {
        std::erase_if(part.remarks, [](const Conversion::Remark& each) { return each.level != Level::Manual; });
      }
      return;
    }
    review_seeds(trace);
    for (File* file : trace.files) conversion_.files[file->context.path()].converted = true;
    conversion_.files[script.context.path()].is_script = true;
    for (const auto& [key, edit] : wraps_) conversion_.files[key.first.file->context.path()].wraps.push_back(edit);
  }

  // What the trace never came to may still run, through a callback or a table of functions.
  void check_unreached(const Trace& trace) {
    std::set<std::string_view> used;
    std::vector<Site> passes;
    std::set<std::string_view> cards;
    for (File* file : trace.files) {
      for (const Node node : file->tree.root().walk()) {
        const Site at{file, node.index()};
        if (node.is(Kind::Attribute) || (node.is(Kind::Identifier) && is_reference(node))) used.insert(last_name(node));
        if (const auto reason = standing_obstacle(file->context, node); !reason.empty()) refuse(at, reason);
        const std::string_view text = node.is(Kind::String) ? string_body(node) : "";
        const bool names_card = (text.starts_with("cuda:") || text.starts_with("npu:")) &&
                                is_digits(text.substr(text.find(':') + 1)) && !node.parent().is(Kind::Pair);
        if (names_card && cards.insert(text.substr(text.find(':'))).second && cards.size() == 2) {
          refuse(at, "the script places things on two cards, but a rank has one");
        }
        if (!node.is(Kind::Call) || trace.calls.contains(at)) continue;
        if (callee_name(node) == "backward") passes.push_back(at);
        const bool in_dataset = node.enclosing(Kind::Class)[Field::Superclasses].text().contains("Dataset");
        if (file->context.called(node) == "torch.save" && !in_dataset && !under_main_guard(node)) write_once(at, false);
      }
    }
    for (const Site pass : passes) {
      const std::string_view function = pass.node().enclosing(Kind::Function)[Field::Name].text();
      if (function != "backward" && used.contains(function))
        refuse(pass, "it is not known how this backward pass is reached");
    }
  }

  void plan_loops(const Trace& trace) {
    for (const auto& [iterated, loop] : trace.loops) {
      if (!loop.steps) refuse(iterated, "no optimizer is known to step in this loop");
      for (const Object* loader : loop.loaders) {
        if (!loader->fault.empty()) refuse(loader->site, loader->fault);
      }
      evaluates_in_slices_ |= loop.may_evaluate || loop.loaders.size() > 1;
      wrap(iterated, {.function = "shard", .message = "each rank takes its slice of every batch"});
    }
  }

  void plan_models(const Trace& trace) {
    const auto distribute = [&](Site at, const char* what) {
      wrap(at, {.function = "distribute", .message = std::format("{} must stay equal on all ranks", what)});
    };
    for (const Site named : trace.named_models) distribute(named, "this model");
    for (const Object* optimizer : trace.optimizers) {
      bool known = false;

      for (const Object* model : optimizer->models) {
        if (!model->site) continue;
        known = true;
        distribute(with_moves(model->site), "this model");
        if (model->type == Object::Opaque && !is_under(model->maker, "torch.nn")) {
          remark(model->site, kBatchNorm, Level::Review,
                 "if this model has BatchNorm, that now sees one rank's slice of the batch",
                 "Keep the slices large, or use torch.nn.SyncBatchNorm where the target has it.");
        }
      }
      if (!optimizer->site) {
        refuse(trace.losses.begin()->first, "it is not known where the optimizer is made");
      } else if (!known && trace.named_models.empty()) {
        ask(optimizer->site, "it is not known which model this optimizer trains, so --model must name it",
            "Name the model's variable with `--model NAME`.");
      } else {
        distribute(optimizer->site, "this optimizer's parameters");
      }
    }
  }

  void plan_losses(const Trace& trace) {
    for (const auto& [call, loss] : trace.losses) {
      const Node value = receiver(call.node());
      if (!value || trace.obstacles.contains(call)) continue;
      if (loss.has(kCoupled)) {
        refuse(call, "this loss relates samples to each other, or adds a sum over the batch to a term that is none");
      } else if (loss.has(kReduced) ||
                 !(loss.is_whole() || loss.extent == Extent::Mean || loss.extent == Extent::Sum)) {
        refuse(call, "it is not known whether this loss is a mean or a sum over the batch");
      } else if (loss.has(kInexact) && loss.extent == Extent::Mean) {
        remark(call, kLoss, Level::Review,
               "this loss is weighted as a plain mean over the samples, which it may not be",
               "Compare a few steps with one process. If it divides by tokens or weights, expect small differences.");
        inexact_ = true;
      }
      wrap({call.file, value.index()}, {.function = "synchronized",
                                        .message = "the ranks' gradients must be added up",
                                        .more = loss.extent == Extent::Sum ? ", summed=True" : ""});
    }
  }

  void plan_figures(const Trace& trace) {
    std::set<Site> unproven = trace.unproven;
    for (const auto& [at, extents] : trace.kept) {
      // A mean of equal values is that value, but a sum of them is not.
      const bool sum = extents.contains(Extent::Sum);
      if (sum && (extents.size() > 1 || unproven.contains(at))) {
        refuse(at, "this is a sum over a rank's slice in one call, and something else in another");
      } else if (sum || extents.contains(Extent::Mean)) {
        if (inexact_ && evaluates_in_slices_ && !sum) unproven.insert(at);
        wrap(at, {.function = sum ? "batch_sum" : "batch_mean", .message = "this figure must cover the whole batch"});
      }
    }
    for (const Site at : unproven) {
      if (evaluates_in_slices_) {
        refuse(at, "this loop also evaluates, and it is not known how to add up this figure over the ranks");
      } else {
        remark(at, kMetric, Level::Review, "this figure of training covers only this rank's samples",
               "Add it up over the ranks with torch.distributed.all_reduce, or work it out in an evaluation loop.");
      }
    }
    for (const Site at : trace.decisions) {
      wrap(at, {.function = "agreed",
                .message = "all ranks must take the same way here",
                .inner = unwrap(at.node()).is(Kind::Comparison, Kind::Not) || at.node().parent().is(Kind::Boolean)
                             ? ""
                             : "bool"});
    }
    for (const Site at : trace.agreed) wrap(at, {.function = "agreed", .message = "all ranks must use the same value"});
  }

  void write_once(Site call, bool waits) {
    wrap({call.file, callee(call.node()).index()},
         {.function = "on_one_rank", .message = "only one rank may write this", .more = waits ? "" : ", wait=False"});
  }

  void plan_outputs(const Trace& trace) {
    for (const auto& [call, waits] : trace.writes) write_once(call, waits);
    for (const auto& [call, waits] : trace.opens) {
      wrap({call.file, callee(call.node()).index()},
           {.function = "open_on_one_rank", .message = "only one rank may write this", .replaces = true});
      if (waits) wrap(call, {.function = "then_wait", .message = "no rank may read this before it is written"});
    }
    for (const Site call : trace.downloads) {
      wrap({call.file, callee(call.node()).index()},
           {.function = "one_rank_first", .message = "the ranks must not all download into one folder"});
    }
    for (const Site call : trace.trackers) {
      remark(call, kOutput, Level::Review, "every rank logs here", "Log only where the variable RANK is unset or 0.");
    }
  }

  void review_seeds(const Trace& trace) {
    Site at = find_in(trace, [](Context& context, Node call) { return context.called(call) == "torch.manual_seed"; });
    if (!at) at = trace.losses.begin()->first;
    remark(
        at, kSeeds, Level::Review,
        "each rank gets its own seed within the training loop, so dropout and noise differ from one process's",
        "Give all ranks one seed, not the time or the rank, and seed any generator of your own that splits the data.");
  }

  const CheckOptions& options_;
  const std::vector<PythonSource>& sources_;
  Program program_;
  Conversion conversion_;
  std::map<std::pair<Site, std::string>, Conversion::Wrap> wraps_;
  bool blocked_ = false;
  bool inexact_ = false;
  bool evaluates_in_slices_ = false;
};

}  // namespace
}  // namespace ddp

Conversion plan_conversion(const ProjectView& project, const std::vector<PythonSource>& sources) {
  const auto mentions_torch = [](const PythonSource& source) { return source.read().contains("torch"); };
  return project.options.distributed && std::ranges::any_of(sources, mentions_torch)
             ? ddp::Planner(project, sources).plan()
             : Conversion();
}

}  // namespace offramp
