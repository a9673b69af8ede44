#include "cluster/cann.h"

#include <unistd.h>

#include <cstdlib>
#include <format>

#include "targets/installation.h"
#include "util/error.h"
#include "util/files.h"
#include "util/shell.h"
#include "util/text.h"

namespace offramp {

bool cann_is_set_up() {
  return !from_environment(installation_fact("ascend.home_variable")).empty() &&
         !from_environment(installation_fact("ascend.operators_variable")).empty();
}

std::filesystem::path find_set_env() {
  if (const std::filesystem::path home = from_environment(installation_fact("ascend.home_variable")); !home.empty()) {
    // Before CANN 8.5 the home is `latest`, beside the script.
    for (const std::filesystem::path& script : {home / "set_env.sh", (home / "../set_env.sh").lexically_normal()}) {
      if (access(script.c_str(), F_OK) == 0) return script;
    }
  }
  return installed_path("ascend.set_env");
}

void source_script(const std::filesystem::path& script) {
  read_file(script, 1);  // for the cause, if it cannot be read
  // The script's own status is often that of a last test, so only an exit or a syntax error counts as failure.
  constexpr std::string_view kSource = R"(bash -n "$0" && { source "$0" >&2 </dev/null; /usr/bin/env -0; })";
  const auto listing = command_output(
      std::format("bash -c {} {}", shell_quoted(kSource), shell_quoted(std::filesystem::absolute(script).native())));
  if (!listing || listing->empty()) throw Error(std::format("bash could not source {}", script.string()));
  for (const std::string_view entry : split(*listing, '\0')) {
    const std::string name(entry.substr(0, entry.find('=')));
    if (name.size() == entry.size() || one_of(name, {"_", "SHLVL", "PWD", "OLDPWD"})) continue;
    setenv(name.c_str(), std::string(entry.substr(name.size() + 1)).c_str(), 1);
  }
}

}  // namespace offramp
