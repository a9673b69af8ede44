#include "project/survey.h"

#include <algorithm>
#include <format>
#include <optional>

#include "rules/project/check.h"
#include "rules/python.h"
#include "rules/scan/beyond_python.h"
#include "source/config.h"
#include "source/diff.h"
#include "source/notebook.h"
#include "util/error.h"
#include "util/files.h"
#include "util/parallel.h"
#include "util/text.h"

namespace offramp {
namespace {

namespace fs = std::filesystem;

const Rule kUnreadFile({
    .id = "unread-file",
    .title = "A file that could not be checked",
    .reason =
        "It is past the size limit, in UTF-16, or a broken notebook. It is copied as it is, with any use of CUDA.",
    .example = "# train.ipynb\n{\"cells\": [\n",
    .source = "offramp",
});

struct FileResult {
  Outcome outcome;
  std::optional<Notebook> notebook;
  bool is_python = false;  // still to be checked by the Python rules
  NativeFile native;
};

void append_outcome(Outcome& to, Outcome from) {
  std::move(from.findings.begin(), from.findings.end(), std::back_inserter(to.findings));
  std::move(from.edits.begin(), from.edits.end(), std::back_inserter(to.edits));
}

Outline outline_magics(const Notebook& notebook) {
  Outline outline;
  for (const auto& [kind, begin, end] : notebook.magics()) {
    const std::string_view text = std::string_view(notebook.code()).substr(begin, end - begin);
    if (kind == Notebook::Magic::Kind::Shell) outline_shell(text, outline);
    if (kind == Notebook::Magic::Kind::Environment) outline_assignments(text, outline);
    if (kind == Notebook::Magic::Kind::Other) outline.unread.push_back({text, "A magic command"});
  }
  return outline;
}

class Surveyor {
 public:
  Surveyor(ProjectSurvey& survey, const CheckOptions& options, bool torch_chosen)
      : survey_(survey),
        files_(survey.tree.files),
        options_(options),
        context_{options.target, torch_chosen},
        results_(files_.size()) {
    for (const TreeFile& file : files_) {
      if (file.kind != FileKind::Yaml) continue;
      const fs::path path = file.path;
      context_.config_groups.insert(lower(path.parent_path().filename().native()) + "/" + path.stem().string());
    }
  }

  void run() {
    parallel_for(files_.size(), options_.threads, [&](size_t i) {
      results_[i] = check_alone(files_[i]);
      if (!results_[i].is_python && options_.file_done) options_.file_done();
    });
    const std::map<std::string, std::string> added = check_all_python();
    for (size_t i = 0; i < files_.size(); ++i) {
      Outcome& outcome = results_[i].outcome;
      const bool changes = !outcome.edits.empty() && !added.contains(files_[i].path);
      if (!options_.verify_edits) outcome.edits.clear();
      settle_edits(outcome.edits);
      if (results_[i].notebook) place_in_notebook(files_[i], *results_[i].notebook, outcome);
      std::move(outcome.findings.begin(), outcome.findings.end(), std::back_inserter(survey_.findings));
      if (changes) survey_.changes.push_back({files_[i].path, std::move(outcome.edits)});
    }
    for (const auto& [path, text] : added) add_module(path, text);
    excuse_optional_kernels(survey_.findings);
    sort_findings(survey_.findings);
    merge_causes(survey_.findings);
    std::sort(survey_.changes.begin(), survey_.changes.end(), [](auto& a, auto& b) { return a.path < b.path; });
  }

 private:
  [[nodiscard]] std::string read(const std::string& path) const { return read_file(survey_.tree.root / path); }

  [[nodiscard]] FileResult unread(const TreeFile& file, const std::string& cause, std::string remedy) const {
    const bool holds_python = file.kind == FileKind::Python || file.kind == FileKind::Notebook;
    Recorder recorder(file.path, "", options_);
    recorder.report(kUnreadFile, holds_python ? Level::Manual : Level::Review, 0,
                    std::format("This file was not checked: it is {}", cause), std::move(remedy));
    return {recorder.take()};
  }

  [[nodiscard]] Outcome run_file_rules(const TreeFile& file, std::string_view text, const Outline& outline) const {
    FileCheck check(file.path, text, outline, context_, options_);
    check.run_rules();
    return check.take();
  }

  [[nodiscard]] Outcome check_outline(const TreeFile& file, std::string text) const {
    const bool uses_cr = has_cr_line_ends(text);
    if (uses_cr) text = with_line_feeds(std::move(text));
    Outcome outcome = run_file_rules(file, text, outline_file(text, file.kind, file.path));
    for (Edit& edit : outcome.edits) {
      if (uses_cr) std::ranges::replace(edit.text, '\n', '\r');
    }
    return outcome;
  }

  [[nodiscard]] FileResult check_native(const TreeFile& file, std::string_view text) const {
    Recorder recorder(file.path, text, options_);
    NativeFile native = read_native_file(file.path, text, recorder);
    return {.outcome = recorder.take(), .native = std::move(native)};
  }

  [[nodiscard]] FileResult check_alone(const TreeFile& file) const {
    if (file.size > size_limit(file.kind)) {
      return unread(file, std::format("larger than {} MiB", size_limit(file.kind) / kMebibyte),
                    "Move the data out of it, or leave it out with --exclude.");
    }
    if (file.kind == FileKind::Python) {
      const bool packages = fs::path(file.path).filename() == "setup.py";
      return {.outcome = packages ? check_outline(file, read(file.path)) : Outcome(), .is_python = true};
    }
    std::string text = read(file.path);
    if (is_utf16(text)) return unread(file, "in UTF-16", "Save it as UTF-8.");
    if (file.kind == FileKind::Native) return check_native(file, text);
    if (file.kind != FileKind::Notebook) return {check_outline(file, std::move(text))};
    if (trim(text).empty()) return {};
    try {
      Notebook notebook(text);
      Outcome outcome = run_file_rules(file, notebook.code(), outline_magics(notebook));
      return {std::move(outcome), std::move(notebook), true};
    } catch (const ConfigError& error) {
      return unread(file, error.what(), "Open it in Jupyter and save it again.");
    }
  }

  std::map<std::string, std::string> check_all_python() {
    std::vector<size_t> owners;
    const auto add_source = [&](const std::string& path) {
      sources_.push_back({path, [this, path] { return read(path); }});
    };
    for (size_t i = 0; i < files_.size(); ++i) {
      if (!results_[i].is_python) continue;
      owners.push_back(i);
      if (const auto& notebook = results_[i].notebook) {
        sources_.push_back({files_[i].path, [&notebook] { return notebook->python(); }, true});
      } else {
        add_source(files_[i].path);
      }
    }
    for (const Stack stack : kStacks) {
      for (int attempt = 1; survey_.tree.one_file && !owners.empty(); ++attempt) {
        const std::string name = support_module_name(stack, attempt) + ".py";
        if (name == files_[0].path || !fs::is_regular_file(survey_.tree.root / name)) break;
        add_source(survey_.neighbours.emplace_back(name));
      }
    }
    BeyondPython beyond = options_.beyond != nullptr ? *options_.beyond : BeyondPython();
    for (const FileResult& result : results_) beyond.add(result.native);
    CheckOptions options = options_;
    options.beyond = &beyond;
    PythonOutcome python = check_python(sources_, options);
    for (size_t i = 0; i < owners.size(); ++i) append_outcome(results_[owners[i]].outcome, std::move(python.files[i]));
    survey_.counts = std::move(python.counts);
    survey_.apis = std::move(python.apis);
    return std::move(python.added);
  }

  void place_in_notebook(const TreeFile& file, const Notebook& notebook, Outcome& outcome) const {
    for (Finding& finding : outcome.findings) {
      const Notebook::Place place = notebook.place(finding.line);
      finding.line = place.file_line;
      finding.message += std::format(" (cell {}, line {})", place.cell, place.cell_line);
    }
    if (!outcome.edits.empty()) outcome.edits = notebook.file_edits(outcome.edits, read(file.path));
  }

  void add_module(const std::string& path, const std::string& text) {
    if (!fs::exists(fs::symlink_status(survey_.tree.root / path))) {
      return survey_.changes.push_back({path, {{0, 0, text}}, true});
    }
    const std::string old = read(path);
    if (old == text) return;
    if (std::ranges::none_of(sources_, [&](const PythonSource& s) { return s.path == path; })) {
      throw Error(std::format("the port needs to change {}, which is a link, ignored or excluded", path));
    }
    survey_.changes.push_back({path, {{0, static_cast<uint32_t>(old.size()), text}}});
  }

  ProjectSurvey& survey_;
  const std::vector<TreeFile>& files_;
  const CheckOptions& options_;
  ProjectContext context_;
  std::vector<FileResult> results_;
  std::vector<PythonSource> sources_;
};

}  // namespace

std::string ProjectSurvey::ported_text(const FileChange& change) const {
  return apply_edits(change.is_new ? "" : read_file(tree.root / change.path), change.edits);
}

std::string ProjectSurvey::diff() const {
  std::string text;
  for (const auto& [path, edits, is_new] : changes) {
    text += is_new ? unified_diff(path, std::nullopt, edits) : unified_diff(path, read_file(tree.root / path), edits);
  }
  return text;
}

ProjectSurvey survey_project(ProjectTree tree, const CheckOptions& options, bool torch_chosen) {
  ProjectSurvey survey{.tree = std::move(tree)};
  Surveyor(survey, options, torch_chosen).run();
  return survey;
}

}  // namespace offramp
