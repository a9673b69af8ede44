#include "cluster/rank_table.h"

#include <algorithm>
#include <format>

#include "source/config.h"
#include "source/lines.h"
#include "targets/target.h"
#include "util/error.h"
#include "util/files.h"

namespace offramp {

RankTable RankTable::read(const std::filesystem::path& path) {
  return parse(path, read_text_file(path, 16 * kMebibyte));
}

RankTable RankTable::parse(std::string path, std::string text) {
  RankTable parsed = {std::move(path), std::move(text)};
  try {
    parsed.root = parse_json_tree(parsed.text);
  } catch (const ConfigError& error) {
    throw Error(
        std::format("{}:{}: not a rank table: {}", parsed.path, Lines(parsed.text).line(error.offset), error.what()));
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
    throw Error(std::format("{}:{}: {}; `offramp ranktable check` lists every fault", finding.path, finding.line,
                            finding.message));
  }
}

}  // namespace offramp
