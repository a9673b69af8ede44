#include "cluster/engine_place.h"

#include <algorithm>
#include <format>

#include "targets/table.h"
#include "util/error.h"
#include "util/shell.h"
#include "util/text.h"

namespace offramp {
namespace {

std::string engine_value(const Row& engine, std::string_view column) {
  for (const std::string_view name : engine.list(column)) {
    if (std::string value = from_environment(name); !value.empty()) return value;
  }
  return "";
}

// A batch script and salloc's shell have the variables of task 0 too, but are not in a numbered step.
bool is_slurm_shell(const Row& slurm, const EnginePlace& place) {
  return place.rank == 0 && !place.job.empty() && !whole_number(engine_value(slurm, "marker"));
}

}  // namespace

std::vector<EnginePlace> engine_places() {
  std::vector<EnginePlace> places;
  for (const Row& engine : table("engines").rows()) {
    const auto number = [&](std::string_view column) {
      return whole_number(engine_value(engine, column)).value_or(-1);
    };
    if (engine_value(engine, "rank").empty() || engine_value(engine, "local_rank").empty()) continue;
    EnginePlace place = {.engine = std::string(engine.key()),
                         .rank = number("rank"),
                         .local_rank = number("local_rank"),
                         .size = number("size"),
                         .machine = number("machine"),
                         .certain = engine.key() == "slurm" || !engine_value(engine, "marker").empty(),
                         .job = engine_value(engine, "job")};
    place.local_size = slurm_task_count(engine_value(engine, "local_size"), std::max(place.machine, 0));
    if (engine.key() == "slurm") {
      if (is_slurm_shell(engine, place)) continue;
      place.first_host = first_slurm_host(engine_value(engine, "hosts"));
      if (!place.job.empty()) place.job += "-" + engine_value(engine, "marker");
    }
    if (place.rank >= 0 && place.local_rank >= 0 && place.rank < place.size) {
      places.push_back(std::move(place));
    } else if (place.certain) {
      throw Error(std::format("{}'s variables make no sense: rank \"{}\", local rank \"{}\", size \"{}\"", engine.key(),
                              engine_value(engine, "rank"), engine_value(engine, "local_rank"),
                              engine_value(engine, "size")));
    }
  }
  std::stable_partition(places.begin(), places.end(), [](const EnginePlace& place) { return place.certain; });
  return places;
}

std::string first_slurm_host(std::string_view hosts) {
  std::string host;
  bool in_brackets = false, skipping = false;
  for (const char c : hosts) {
    if (c == ',' && !in_brackets) break;
    if (c == '[' || c == ']') {
      in_brackets = c == '[';
      skipping = false;
      continue;
    }
    skipping |= in_brackets && (c == ',' || c == '-');
    if (!skipping) host += c;
  }
  return host;
}

int slurm_task_count(std::string_view counts, int machine) {
  for (const std::string_view entry : split(counts, ',')) {
    const auto parts = split(entry, '(');
    const bool repeated = parts.size() == 2 && parts[1].size() > 2;
    machine -= repeated ? whole_number(parts[1].substr(1, parts[1].size() - 2)).value_or(1) : 1;
    if (machine < 0) return whole_number(parts[0]).value_or(0);
  }
  return 0;
}

}  // namespace offramp
