#include <memory>

#include "cli/command.h"
#include "pack/snapshot.h"
#include "report/comparison.h"
#include "util/error.h"
#include "util/files.h"

namespace offramp {
namespace {

struct CompareFlags {
  std::vector<std::string> packs, files;
  std::string output, format = "text";
};

int run_compare(const CompareFlags& flags) {
  const Comparison comparison = compare_into(flags.packs.at(0), flags.packs.at(1), flags.output);
  write_stream(stdout, flags.format == "json" ? comparison_json(comparison) : comparison_text(comparison));
  return comparison.passed ? 0 : 1;
}

void add_comparison_format(CLI::App& app, CompareFlags& flags) {
  app.add_option("--format", flags.format, "How to print the result")->check(CLI::IsMember({"text", "json"}));
}

const Command kCompareCommand("compare", "Name what differs between two snapshots", [](CLI::App& app) {
  const auto flags = std::make_shared<CompareFlags>();
  app.add_option("PACKS", flags->packs, "The reference pack, then the one to check")->expected(2)->required();
  app.add_option("-o,-r,--output", flags->output, "Write result.xlsx, report.json and report.html to this folder")
      ->type_name("PATH");
  add_comparison_format(app, *flags);
  app.footer("Example: offramp compare gpu.zip npu.zip -o result");
  return Action([flags] { return run_compare(*flags); });
});

const Command kConfigCheckCommand("config_check", "`snapshot` and `compare` in msprobe's spelling", [](CLI::App& app) {
  const auto flags = std::make_shared<CompareFlags>();
  CLI::Option* compare = app.add_option("-c,--compare", flags->packs, "The two packs to compare")->expected(2);
  CLI::Option* dump =
      app.add_option("-d,--dump", flags->files, "Record the environment, and these scripts and configs");
  dump->expected(0, -1)->excludes(compare);
  app.add_option("-o,--output", flags->output, "Default: config_check_result, or with -d config_check_pack.zip");
  app.add_option("-f,--framework")->group("");
  add_comparison_format(app, *flags);
  app.footer("Example: offramp -f pytorch config_check -c bench.zip cmp.zip -o result");
  return Action([flags, dump] {
    if (flags->packs.empty() && dump->count() == 0) throw Error("config_check needs -c BENCH CMP, or -d [FILE...]");
    if (flags->output.empty()) flags->output = flags->packs.empty() ? "config_check_pack.zip" : "config_check_result";
    std::erase(flags->files, "");
    return flags->packs.empty() ? take_snapshot({flags->output, flags->files}) : run_compare(*flags);
  });
});

}  // namespace
}  // namespace offramp
