// `offramp run`: the session that redirects CUDA in every Python process, and its report.
#pragma once

#include <memory>

#include "rules/recorder.h"
#include "wrap/session.h"

namespace offramp {

// The path of a finding about a variable that the command was started with.
inline constexpr std::string_view kInheritedEnvironment = "<environment>";

// Also gives this process's environment the target's variables, and adds what does not carry over to `findings`.
std::unique_ptr<Session> open_redirection(const CheckOptions& options, std::vector<Finding>& findings);

// Adds what the processes of a session met. Throws Error if one of them found no vendor package.
void add_redirections(const std::filesystem::path& session, Report& report);

}  // namespace offramp
