#include "cli/project_flags.h"

#include "report/formats.h"
#include "report/output.h"
#include "util/error.h"
#include "util/files.h"

namespace offramp {

CLI::Option* add_path_option(CLI::App& app, const std::string& names, std::filesystem::path& path,
                             const std::string& help) {
  const auto store = [&path, names](const std::string& value) {
    if (value.empty()) throw Error(names + " is empty");
    path = value;
  };
  return app.add_option_function<std::string>(names, store, help)->type_name("PATH");
}

void ProjectFlags::add_to(CLI::App& app) {
  add_path_option(app, "path", path, "A folder or one file");
  add_path_option(app, "-i,--input", job.input, "The same, as Huawei spells it: -o is then a parent folder");
  app.add_flag("--distributed", job.distributed, "Also convert training on one device to training on several");
  app.add_option_function<std::string>(
         "-d,--distributed_mode", [this](const std::string&) { job.distributed = true; },
         "The same, as Huawei spells it for TensorFlow")
      ->check(CLI::IsMember({"tf_strategy", "horovod"}));
  add_path_option(app, "-m,--main", job.main_script, "The entry script, where there is doubt");
  app.add_option("-t,--model,--target_model", job.model,
                 "The model's variable, where there is doubt; commas for several");
  add_target_flags(app, job.target);
  app.add_option("--version", job.target.torch)->group("");  // Huawei's long form of -v
  app.add_option("--exclude", job.exclude, "Leave alone what this .gitignore pattern matches; may be repeated")
      ->type_name("PATTERN")
      ->allow_extra_args(false);
  app.add_option("--follow", job.follow, "Report calls that reach CUDA code in this installed package; may be repeated")
      ->type_name("PACKAGE")
      ->allow_extra_args(false);
  const auto choose_tensorflow = [this](const std::string& release) {
    job.tensorflow = release.starts_with('1') ? TensorFlowChoice::One : TensorFlowChoice::Two;
  };
  CLI::Option* release = app.add_option_function<std::string>("--tensorflow", choose_tensorflow,
                                                              "The TensorFlow to port to (default: as the code shows)")
                             ->check(CLI::IsMember({"1.15", "2.6", "2.6.5"}));
  app.add_flag_callback(
         "-c,--compat", [this] { job.tensorflow = TensorFlowChoice::Compat; },
         "Port TensorFlow 1 code to the compat.v1 of TensorFlow 2.6.5")
      ->excludes(release);
  app.add_flag("--unknown", job.list_unknown_apis, "List the torch APIs that offramp has never heard of");
  add_path_option(app, "--baseline", job.baseline, "An earlier JSON report, whose findings are not reported again");
  add_report_flags(app);
  app.add_option("-j,--jobs", job.threads, "Threads (default: one per core)")->check(CLI::Range(1, 1024));
}

void ProjectFlags::add_report_flags(CLI::App& app) {
  app.add_option("--format", format, "How to print the report")
      ->check(CLI::IsMember({"text", "json", "sarif", "github"}));
  add_path_option(app, "-r,--report", report_folder, "Write report.json, .csv, .xlsx and .html to this folder");
}

void ProjectFlags::finish(const CLI::App& app) {
  if (job.input.empty()) {
    job.input = path;
  } else if (path == "distributed") {  // Huawei's spelling
    job.distributed = true;
  } else if (!path.empty()) {
    throw Error("name the input once: as a path or with --input");
  }
  if (!job.model.empty() && !job.distributed) throw Error("--model needs --distributed");
  if (job.input.empty()) throw Error("name a folder or file to " + app.get_name());
  if (std::filesystem::exists(report_folder) && !std::filesystem::is_directory(report_folder)) {
    throw Error("the report folder " + report_folder.string() + " is a file");
  }
  job.huawei_spelling = app.count("--input") > 0;
}

void ProjectFlags::deliver(const Report& report, FILE* stream) const {
  if (!report_folder.empty()) write_report_files(report, report_folder);
  if (format == "text") return print_text(report, stream);
  write_stream(stream, (format == "json" ? format_json : format == "sarif" ? format_sarif : format_github)(report));
}

}  // namespace offramp
