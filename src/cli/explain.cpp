#include "explain/explain.h"

#include <memory>

#include "cli/project_flags.h"
#include "util/files.h"

namespace offramp {
namespace {

struct ExplainFlags {
  std::string topic;
  std::filesystem::path pages;
};

int run_explain(const ExplainFlags& flags) {
  if (flags.pages.empty()) {
    write_stream(stdout, flags.topic.empty() ? list_rules() : explain(flags.topic));
    return 0;
  }
  make_folder(flags.pages);
  for (const auto& [name, text] : generated_pages()) write_file(flags.pages / name, text);
  return 0;
}

const Command kExplainCommand("explain", "Tell what a rule means, or what becomes of an API", [](CLI::App& app) {
  const auto flags = std::make_shared<ExplainFlags>();
  CLI::Option* topic =
      app.add_option("topic", flags->topic, "A rule, an API or a library; none lists the rules")->type_name("RULE");
  add_path_option(app, "--pages", flags->pages, "Write rules.md and support.md to this folder")->excludes(topic);
  app.footer("Example: offramp explain torch.linalg.inv");
  return Action([flags] { return run_explain(*flags); });
});

}  // namespace
}  // namespace offramp
