#include "rules/python.h"

#include <algorithm>
#include <atomic>
#include <format>
#include <memory>
#include <mutex>

#include "rules/distributed/plan.h"
#include "rules/engine/context.h"
#include "rules/engine/exports.h"
#include "rules/engine/imports.h"
#include "rules/engine/layout.h"
#include "rules/engine/support_module.h"
#include "rules/engine/watch.h"
#include "rules/torch/kinds.h"
#include "util/parallel.h"
#include "util/text.h"

namespace offramp {
namespace {

const Rule kSyntaxError({
    .id = "syntax-error",
    .title = "A Python file cannot be parsed",
    .reason = "Nothing in such a file can be checked or ported, so it is copied as it is.",
    .example = "def train(:\n    pass\n",
    .source = "offramp",
});

const Rule kUnsafeEdit({
    .id = "unsafe-edit",
    .title = "The edits to a file would not fit together",
    .reason = "Every ported file is parsed again before it is written. If two edits overlap, or the result is not "
              "valid Python, the file is left whole and its findings become `manual`. This is a fault in offramp.",
    .source = "offramp",
});

// What is kept of a file once its tree is gone.
struct FileState {
  Outcome outcome;
  std::vector<Question> questions;
  // What it takes from the project's other modules: each module's name and the name taken, separated by a space.
  std::set<std::string> borrowed;
  decltype(Needs::support) support;
  std::map<Stack, std::vector<std::string>> support_folders;
  ApiUses apis;
  std::map<std::string, int64_t> counts;
};

// Checks each file with what it alone shows, and then again those for which the whole project answers a question
// differently. So few trees outlive their check, and most files are parsed once.
class PythonRun {
 public:
  PythonRun(const std::vector<PythonSource>& sources, const CheckOptions& options)
      : sources_(sources),
        options_(options),
        modules_(paths_of(sources), options.project_name),
        view_{options, modules_},
        files_(sources.size()) {
    for (const Stack stack : kStacks) {
      const SupportModule& module = support_.try_emplace(stack, sources, options, stack).first->second;
      view_.support_modules[stack] = options.destination == Destination::File ? module.name() : kRuntimeName;
    }
    conversion_ = plan_conversion(view_, sources);
    view_.conversion = &conversion_;
  }

  PythonOutcome run() {
    each_file([&](size_t index) {
      check_file(index, Pass::Alone);
      if (options_.file_done) options_.file_done();
    });
    each_file([&](size_t index) {
      if (borrows_library_names(files_[index])) check_file(index, Pass::WithExports);
    });
    graph_.solve(kValueLaws);
    each_file([&](size_t index) {
      const auto& questions = files_[index].questions;
      const auto changed = [&](const Question& question) { return question.ask(graph_) != question.answer; };
      if (std::ranges::any_of(questions, changed)) check_file(index, Pass::WithFlow);
      if (options_.verify_edits) verify(index);
    });

    PythonOutcome result;
    for (FileState& file : files_) {
      if (!file.outcome.edits.empty()) {
        for (const auto& [stack, folders] : file.support_folders) {
          for (const std::string& folder : folders) support_.at(stack).add(folder, file.support[stack]);
        }
      }
      for (const auto& [name, count] : file.counts) result.counts[name] += count;
      for (const auto& [api, uses] : file.apis) result.apis[api] += uses;
      result.files.push_back(std::move(file.outcome));
    }
    for (const auto& [stack, module] : support_) result.added.merge(module.files());
    return result;
  }

 private:
  enum class Pass : uint8_t { Alone, WithExports, WithFlow };

  static std::vector<std::string> paths_of(const std::vector<PythonSource>& sources) {
    std::vector<std::string> paths;
    paths.reserve(sources.size());
    for (const PythonSource& source : sources) paths.push_back(source.path);
    return paths;
  }

  void each_file(const std::function<void(size_t)>& work) { parallel_for(sources_.size(), options_.threads, work); }

  [[nodiscard]] bool borrows_library_names(const FileState& file) const {
    return std::ranges::any_of(file.borrowed, [&](const std::string& entry) {
      const auto parts = split(entry, ' ');
      return !exports_.find(parts[0], parts[1]).empty();
    });
  }

  // Scripts are the files most often checked again, so the first few keep their trees.
  std::shared_ptr<const Tree> tree_of(size_t index, Pass pass) {
    constexpr size_t kMostKeptBytes = 1 << 20;  // of source
    if (kept_trees_[index]) return kept_trees_[index];
    auto tree = std::make_shared<const Tree>(sources_[index].read());
    const std::string_view text = tree->source();
    const bool is_script = text.contains("__main__") && !module_leaf(sources_[index].path).contains("test");
    if (pass == Pass::Alone && is_script && kept_bytes_.fetch_add(text.size()) + text.size() <= kMostKeptBytes) {
      kept_trees_[index] = tree;
    }
    return tree;
  }

  void check_file(size_t index, Pass pass) {
    const PythonSource& source = sources_[index];
    for (const auto& [stack, module] : support_) {
      if (module.is_copy(source.path)) return;
    }
    const std::shared_ptr<const Tree> parsed = tree_of(index, pass);
    const Tree& tree = *parsed;
    FileState state;
    if (const auto& error = tree.error()) {
      Recorder recorder(source.path, tree.source(), options_);
      recorder.report(kSyntaxError, Level::Manual, error->offset,
                      std::format("this file is not valid Python: {}", error->cause),
                      "Fix the file and run offramp again, or leave it out with --exclude.");
      files_[index].outcome = recorder.take();
      return;
    }
    Context context(view_, source.path, source.notebook, tree,
                    [&](std::string_view module, std::string_view name, bool starred) {
                      // A file that is seen without its project may get torch from any module of it.
                      if (name == "torch" && options_.destination != Destination::File) return std::string(name);
                      if (one_of(top_of(module), {"torch", "tensorflow"}))
                        return starred ? library_export(module, name) : std::string();
                      if (!modules_.has_module(leaf_of(module)) || !modules_.owns(source.path, module))
                        return std::string();
                      if (pass != Pass::Alone) return exports_.find(module, name);
                      state.borrowed.insert(std::format("{} {}", leaf_of(module), name));
                      return std::string();
                    });
    FlowGraph alone;
    if (pass != Pass::WithFlow) {
      context.survey();
      alone.add(context.values().facts());
      alone.solve(kValueLaws);
      const std::scoped_lock lock(mutex_);
      graph_.add(context.values().facts());
      if (pass == Pass::Alone) exports_.add(context);
    }
    context.check(pass == Pass::WithFlow ? graph_ : alone);

    state.support = context.needs().support;
    for (const auto& [stack, names] : state.support)
      state.support_folders[stack] = support_place(context, stack).folders;
    const std::vector<Edit> imports = import_edits(context);
    state.outcome = context.recorder().take();
    state.outcome.edits.insert(state.outcome.edits.end(), imports.begin(), imports.end());
    state.questions = context.questions();
    state.counts = context.counts();
    state.apis = std::move(context.apis());
    files_[index] = std::move(state);
  }

  void verify(size_t index) {
    Outcome& outcome = files_[index].outcome;
    if (outcome.edits.empty()) return;
    const std::string text = sources_[index].read();
    std::string fault;
    try {
      settle_edits(outcome.edits);
      if (Tree(apply_edits(text, outcome.edits)).error()) fault = "the result is not valid Python";
    } catch (const EditConflict& conflict) {
      fault = conflict.what();
    }
    if (fault.empty()) return;
    outcome.edits.clear();
    for (Finding& finding : outcome.findings) {
      if (finding.level == Level::Auto) finding.level = Level::Manual;
    }
    outcome.findings.push_back({.rule = std::string(kUnsafeEdit.id),
                                .path = sources_[index].path,
                                .message = std::format("this file is left unported, because {}", fault),
                                .remedy = "Make the edits that its other findings show, and please report this."});
  }

  const std::vector<PythonSource>& sources_;
  const CheckOptions& options_;
  Modules modules_;
  std::map<Stack, SupportModule> support_;
  ProjectView view_;
  Conversion conversion_;
  std::vector<FileState> files_;
  std::vector<std::shared_ptr<const Tree>> kept_trees_ = decltype(kept_trees_)(sources_.size());
  std::atomic<size_t> kept_bytes_ = 0;
  std::mutex mutex_;
  FlowGraph graph_;
  ProjectExports exports_;
};

}  // namespace

PythonOutcome check_python(const std::vector<PythonSource>& sources, const CheckOptions& options) {
  return PythonRun(sources, options).run();
}

}  // namespace offramp
