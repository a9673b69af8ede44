#include "cluster/rank_table.h"

#include <fmt/core.h>

#include <algorithm>

#include "source/config.h"
#include "source/lines.h"
#include "targets/target.h"
#include "util/error.h"
#include "util/files.h"

namespace offramp {

RankTable RankTable::read(const std::filesystem::path& path) {
  constexpr size_t kLargestMiB = 16, kLargest = kLargestMiB << 20;
  std::string text = read_file(path, kLargest + 1);
  if (text.size() > kLargest) {
    throw Error(fmt::format("{} is not a rank table: it is over {} MiB", path.string(), kLargestMiB));
  }
  return parse(path, std::move(text));
}

RankTable RankTable::parse(std::string path, std::string text) {
  RankTable parsed = {std::move(path), std::move(text)};
  if (parsed.text.starts_with("\xFF\xFE") || parsed.text.starts_with("\xFE\xFF")) {
    throw Error(parsed.path + " is in UTF-16, which HCCL cannot read; save it as UTF-8");
  }
  try {
    parsed.root = parse_json_tree(parsed.text);
  } catch (const ConfigError& error) {
    throw Error(
        fmt::format("{}:{}: not a rank table: {}", parsed.path, Lines(parsed.text).line(error.offset), error.what()));
  }
  const auto has = [&](const char* name) { return parsed.root.find(name) != nullptr; };
  if (has("rank_list")) throw Error(parsed.path + " has the layout of version 2.0; offramp reads 1.0 and 1.2");
  if (!has("server_list") && !has("group_list") && !has("server_count") && !(has("status") && has("version"))) {
    throw Error(parsed.path + " is not a rank table: it has no server_list");
  }
  return parsed;
}

std::string_view RankTable::layout() const {
  if (root.find("group_list") != nullptr && root.find("server_list") == nullptr) return "groups";
  const std::string_view version = root.text_of("version");
  return version == "1.2" || (version != "1.0" && root.find("super_pod_list") != nullptr) ? "1.2" : "1.0";
}

std::string RankTable::chip(const std::string& chosen) const {
  const std::string_view asked = Target::choose({.to = "ascend", .chip = chosen}).chip->key();
  const Table& servers = table("servers");
  const auto reads_it = [&](const Row& row) { return row.lists("tables", layout()); };
  if (!chosen.empty() || reads_it(*servers.find(asked))) return std::string(asked);
  return std::string(std::find_if(servers.rows().begin(), servers.rows().end(), reads_it)->key());
}

void require_sound(const RankTable& table, const std::string& chosen_chip) {
  for (const Finding& finding : check_rank_table(table, chosen_chip)) {
    if (finding.level != Level::Manual) continue;
    throw Error(fmt::format("{}:{}: {}; `offramp ranktable check` lists every fault", finding.path, finding.line,
                            finding.message));
  }
}

}  // namespace offramp
