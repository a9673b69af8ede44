#include "project/job.h"

#include <format>
#include <set>
#include <span>

#include "project/follow.h"
#include "project/settings.h"
#include "project/writer.h"
#include "report/baseline.h"
#include "report/progress.h"
#include "util/error.h"
#include "util/text.h"

namespace offramp {
namespace {

// What is settled before any file is checked.
struct JobPlan {
  CheckOptions options;
  bool torch_chosen = false;
  Baseline baseline;
  ProjectTree tree;
  BeyondPython beyond;
};

// The project's own name for the file that --main means.
std::string find_main_script(const ProjectTree& tree, const std::filesystem::path& given) {
  namespace fs = std::filesystem;
  for (const fs::path& path : {given.lexically_normal(), fs::proximate(given, tree.root)}) {
    for (const TreeFile& file : tree.files) {
      if (file.path == path.generic_string()) return file.path;
    }
  }
  throw Error(std::format("--main: the project has no file {}", given.string()));
}

JobPlan plan_job(const ProjectJob& job) {
  Settings settings = Settings::find(job.input);
  TargetChoice choice = settings.under(job.target);
  if (choice.to.empty() && job.huawei_spelling) choice.to = "ascend";
  for (const std::string& pattern : job.exclude) settings.exclusions.push_back({pattern});
  JobPlan plan{
      .options = {.target = Target::choose(choice), .ignored_rules = settings.ignored_rules, .threads = job.threads},
      .torch_chosen = !choice.torch.empty()};
  const std::filesystem::path& baseline = job.baseline.empty() ? settings.baseline : job.baseline;
  if (!baseline.empty()) plan.baseline = Baseline::read(baseline);
  plan.tree = walk_project(job.input, settings.exclusions);
  if (!job.main_script.empty()) plan.options.main_script = find_main_script(plan.tree, job.main_script);
  plan.options.distributed = job.distributed;
  plan.options.model = job.model;
  if (!plan.tree.one_file) plan.options.project_name = plan.tree.root.filename();
  plan.options.tensorflow = job.tensorflow;
  plan.options.list_unknown_apis = job.list_unknown_apis;
  if (!job.follow.empty()) plan.beyond.followed = follow_packages(job.follow, plan.options);
  return plan;
}

ProjectSurvey run_plan(JobPlan& plan) {
  ProgressBar progress(plan.tree.files.size());
  CheckOptions options = plan.options;
  options.beyond = &plan.beyond;
  options.file_done = [&] { progress.advance(); };
  return survey_project(std::move(plan.tree), options, plan.torch_chosen);
}

std::string frameworks_checked(const Target& target, const ProjectSurvey& survey) {
  std::set<std::string> releases;
  for (const auto& [api, uses] : survey.apis) releases.insert("TensorFlow " + api[1]);
  if (releases.empty() || survey.counts.contains("torch_files")) releases.insert("PyTorch " + target.torch.text());
  return join(releases, " and ");
}

Report report_survey(const ProjectJob& job, const JobPlan& plan, ProjectSurvey& survey) {
  const Target& target = plan.options.target;
  Report report{
      .findings = std::move(survey.findings), .diff = job.wants_diff ? survey.diff() : "", .apis = survey.apis};
  const int64_t known = plan.baseline.remove_known(report.findings);
  std::vector<std::string> changed;
  for (const FileChange& change : survey.changes) changed.push_back(change.path);
  report.summary = {{"target", std::string(target.name())},
                    {"chip", std::string(target.chip != nullptr ? target.chip->key() : "")},
                    {"torch", target.torch.text()},
                    {"files", std::ssize(survey.tree.files)},
                    {"changed", std::move(changed)},
                    {"skipped", survey.tree.skipped},
                    {"baseline", known}};
  const int64_t unknown = survey.counts["unknown_apis"];
  report.summary.insert(report.summary.end(), survey.counts.begin(), survey.counts.end());
  report.notes.push_back(std::format("Checked {} for {}, {}.", counted(std::ssize(survey.tree.files), "file"),
                                     target.chip != nullptr ? (*target.chip)["title"] : target.title(),
                                     frameworks_checked(target, survey)));
  if (!survey.tree.skipped.empty()) report.notes.push_back("Not checked: " + first_few(survey.tree.skipped, 3) + ".");
  if (unknown > 0 && !job.list_unknown_apis) {
    report.notes.push_back(
        std::format("Nothing is known about {} of torch; --unknown lists them.", counted(unknown, "call")));
  }
  if (known > 0) report.notes.push_back(std::format("The baseline hides {}.", counted(known, "finding")));
  return report;
}

}  // namespace

Report scan_project(const ProjectJob& job) {
  JobPlan plan = plan_job(job);
  plan.options.verify_edits = job.wants_diff;
  ProjectSurvey survey = run_plan(plan);
  const size_t found = survey.findings.size();
  Report report = report_survey(job, plan, survey);
  report.command = "scan";
  const std::string_view title = plan.options.target.title();
  const int64_t manual = report.count(Level::Manual);
  const int64_t automatic = report.count(Level::Auto);
  if (manual + automatic > 0) {
    report.verdict = std::format("{} to fix for {}: {} by hand, {} by `offramp port`.",
                                 counted(manual + automatic, "thing"), title, manual, automatic);
  } else {
    report.verdict = std::format("{} for {}.", report.findings.size() < found ? "Nothing new to fix" : "Ready", title);
  }
  return report;
}

Report port_project(const ProjectJob& job, const PortOutput& output) {
  JobPlan plan = plan_job(job);
  const bool copies = !output.copy.empty();
  const auto destination = copies ? choose_destination(plan.tree, output.copy, job.huawei_spelling) : output.copy;
  ProjectSurvey survey = run_plan(plan);
  Report report = report_survey(job, plan, survey);
  report.command = "port";
  if (output.in_place) write_in_place(survey, output.force);
  if (copies) {
    const std::vector<std::string> left_out = write_copy(survey, destination);
    report.summary.emplace_back("left_out", left_out);
    constexpr size_t kMostNamed = 20;
    if (!left_out.empty()) report.notes.push_back("Left out of the copy: " + first_few(left_out, kMostNamed) + ".");
    report.notes.push_back(std::format("Wrote {}.", std::filesystem::proximate(destination).string()));
  }
  const int64_t manual = report.count(Level::Manual);
  report.verdict =
      std::format("{} {} for {}; {} to fix by hand.", copies || output.in_place ? "Changed" : "Would change",
                  counted(std::ssize(survey.changes), "file"), plan.options.target.title(),
                  manual == 0 ? "nothing" : counted(manual, "thing"));
  return report;
}

}  // namespace offramp
