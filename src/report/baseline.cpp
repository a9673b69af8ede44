#include "report/baseline.h"

#include <format>
#include <set>

#include "report/json_value.h"
#include "util/error.h"
#include "util/files.h"

namespace offramp {
namespace {

// Through JSON, so that bytes which a report cannot hold compare equal. A message may cite a line, so digits go.
std::string finding_identity(std::string_view rule, std::string_view level, std::string_view path,
                             std::string message) {
  std::erase_if(message, [](char c) { return c >= '0' && c <= '9'; });
  return dump_json(Json::array({rule, level, path, message}), -1);
}

}  // namespace

Baseline Baseline::read(const std::filesystem::path& file) {
  Baseline baseline;
  try {
    const Json report = Json::parse(read_text_file(file, 256 * kMebibyte));
    for (const Json& entry : report.at("findings").get_ref<const Json::array_t&>()) {
      const auto text = [&](const char* key) { return entry.at(key).get<std::string>(); };
      baseline.places_[finding_identity(text("rule"), text("level"), text("path"), text("message"))].emplace_back(
          entry.at("line").get<int>(), entry.at("column").get<int>());
    }
  } catch (const Json::exception&) {
    throw Error(std::format("the baseline {} is not a report; make one with `scan --format json`", file.string()));
  }
  return baseline;
}

int64_t Baseline::remove_known(std::vector<Finding>& findings) const {
  if (places_.empty()) return 0;
  std::map<std::string, std::vector<size_t>> alike;
  for (size_t i = 0; i < findings.size(); ++i) {
    const Finding& f = findings[i];
    alike[finding_identity(f.rule, level_name(f.level), f.path, f.message)].push_back(i);
  }
  std::vector<bool> known(findings.size());
  for (const auto& [identity, indices] : alike) {
    const auto found = places_.find(identity);
    if (found == places_.end()) continue;
    // Where there are more than before, the new ones are those that look least like the old: the same place is
    // matched first, then the same column, then any.
    size_t allowed = found->second.size();
    for (const auto& [lines, columns] : {std::pair(1, 1), std::pair(0, 1), std::pair(0, 0)}) {
      std::set<std::pair<int, int>> old;
      for (const auto& [line, column] : found->second) old.emplace(line * lines, column * columns);
      for (const size_t i : indices) {
        if (allowed == 0 || known[i] || !old.contains({findings[i].line * lines, findings[i].column * columns}))
          continue;
        known[i] = true;
        --allowed;
      }
    }
  }
  std::vector<Finding> fresh;
  for (size_t i = 0; i < findings.size(); ++i) {
    if (!known[i]) fresh.push_back(std::move(findings[i]));
  }
  findings = std::move(fresh);
  return std::ssize(known) - std::ssize(findings);
}

}  // namespace offramp
