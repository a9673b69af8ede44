
#include <format>
#include <memory>

#include "cli/command.h"
#include "cli/project_flags.h"
#include "cluster/addresses.h"
#include "cluster/devices.h"
#include "cluster/new_table.h"
#include "cluster/rank_table.h"
#include "project/settings.h"
#include "targets/installation.h"
#include "util/error.h"
#include "util/files.h"
#include "util/text.h"

namespace offramp {
namespace {

struct TableFlags {
  std::string chip, version;
  ServerDescription common;  // the one server, or what holds for each that does not say otherwise
  std::vector<std::string> servers, parts;
  std::filesystem::path host_file, output, checked;
  bool force = false;
  ProjectFlags report;
};

std::string table_chip(const TableFlags& flags) {
  return Settings::find(std::filesystem::current_path()).under({.to = "ascend", .chip = flags.chip}).chip;
}

std::vector<ServerDescription> described_servers(const TableFlags& flags) {
  std::vector<ServerDescription> servers;
  if (!flags.host_file.empty()) servers = read_host_file(flags.host_file);
  for (const std::string& line : flags.servers) servers.push_back(ServerDescription::parse(line, "--server " + line));
  for (ServerDescription& server : servers) {
    const bool names_devices = server.settings.contains("slots") || server.settings.contains("devices");
    for (const auto& [key, value] : flags.common.settings) {
      if (key == "pod" || !names_devices) server.settings.try_emplace(key, value);
    }
  }
  if (!servers.empty()) return servers;
  ServerDescription own = flags.common;
  if (own.id.empty()) own.id = own_host_name();
  own.origin = "server " + own.id;
  const std::filesystem::path usual = installed_path("ascend.network_settings");
  if (!usual.empty() && !own.settings.contains("device_ips")) own.settings.try_emplace("hccn_conf", usual);
  return {own};
}

int run_new_table(const TableFlags& flags) {
  if (!flags.force && std::filesystem::exists(std::filesystem::symlink_status(flags.output))) {
    throw Error(flags.output.string() + " exists; add --force to replace it");
  }
  const std::string text = flags.parts.empty()
                               ? new_rank_table(described_servers(flags), flags.version, table_chip(flags))
                               : merged_rank_table(flags.parts, flags.version, table_chip(flags));
  if (std::filesystem::is_other(flags.output)) throw Error(flags.output.string() + " is not a plain file");
  flags.output.empty() ? write_stream(stdout, text) : write_file(flags.output, text);
  return 0;
}

int run_check_table(const TableFlags& flags) {
  const RankTable checked = RankTable::read(flags.checked);
  const std::string chip = checked.chip(table_chip(flags));
  Report report = {.command = "ranktable", .findings = check_rank_table(checked, chip)};
  const int64_t faults = report.count(Level::Manual);
  report.verdict = std::format("{} has {} for {}.", checked.path, faults == 0 ? "no faults" : counted(faults, "fault"),
                               ServerLimits(chip).title);
  report.summary = {{"chip", chip}, {"layout", std::string(checked.layout())}};
  flags.report.deliver(report, stdout);
  return faults > 0 ? 1 : 0;
}

void add_new_table_flags(CLI::App& app, TableFlags& flags) {
  CLI::Option* merge = app.add_option("--merge", flags.parts, "Join these tables, numbering the ranks in their order");
  CLI::Option* hosts = add_path_option(app, "--hostfile", flags.host_file, "One server to a line: NAME KEY=VALUE...");
  CLI::Option* servers = app.add_option("--server", flags.servers, "One such line; may be repeated");
  merge->type_name("FILE")->excludes(hosts, servers);
  const auto setting = [&](const char* names, const char* key, const char* help) {
    const auto store = [&flags, key](const std::string& value) { flags.common.settings[key] = value; };
    return app.add_option_function<std::string>(names, store, help)->excludes(merge);
  };
  setting("-n", "slots", "Take devices 0 to N-1")->type_name("N");
  setting("--devices", "devices", "Take these devices, such as 0,1 or 4-7 (default: all that have an address)");
  setting("--pod", "pod", "The super pod's id, for version 1.2");
  for (CLI::Option* of_one_server : {
           app.add_option("--server-id", flags.common.id, "The server's name (default: this machine's)"),
           setting("--device-ips", "device_ips", "The devices' addresses, between commas"),
           setting("--hccn-conf", "hccn_conf", "The file that has them (default: /etc/hccn.conf)"),
           setting("--host-ip", "host_ip", "The server's own address"),
           setting("--super-device-ids", "super_device_ids", "The devices' SDIDs, between commas, for version 1.2"),
       }) {
    of_one_server->excludes(hosts, servers, merge);
  }
  app.add_option("--version", flags.version, "The table's version (default: 1.0, or 1.2 with super pods)")
      ->check(CLI::IsMember({"1.0", "1.2"}));
  add_path_option(app, "-o,--output", flags.output, "Write to this file (default: stdout)");
  app.add_flag("--force", flags.force, "Replace the file if it exists");
  app.footer("Example: offramp ranktable new --devices 0-3 -o rank_table.json");
}

const Command kRankTableCommand("ranktable", "Write or check an HCCL rank table", [](CLI::App& app) {
  const auto flags = std::make_shared<TableFlags>();
  app.require_subcommand(1);
  CLI::App* create = app.add_subcommand("new", "Write a table for one server or many, or merge tables");
  CLI::App* check = app.add_subcommand("check", "Name every fault of a table, with its field and line");
  for (CLI::App* command : {create, check}) {
    command->add_option("--chip", flags->chip,
                        "The Ascend chip (default: the usual one that reads the table's version)");
  }
  add_new_table_flags(*create, *flags);
  add_path_option(*check, "FILE", flags->checked, "The table")->required();
  flags->report.add_report_flags(*check);
  check->footer("Example: offramp ranktable check rank_table.json");
  app.footer("Example: offramp ranktable new -n 8 -o rank_table.json");
  return Action([flags, create] { return create->parsed() ? run_new_table(*flags) : run_check_table(*flags); });
});

}  // namespace
}  // namespace offramp
