#include <unistd.h>

#include <format>

#include "report/comparison.h"
#include "util/error.h"
#include "util/files.h"
#include "util/text.h"

namespace offramp {
namespace {

// An earlier comparison's copy may go, but nothing else of the user's.
void check_replaceable(const std::filesystem::path& copy, const std::vector<std::filesystem::path>& packs) {
  namespace fs = std::filesystem;
  if (!fs::exists(fs::symlink_status(copy))) return;
  bool replaceable = fs::is_directory(fs::symlink_status(copy));
  for (const fs::path& pack : packs) {
    replaceable = replaceable && !fs::canonical(pack).native().starts_with(fs::canonical(copy).native() + "/");
  }
  if (replaceable && !fs::exists(copy.parent_path() / "result.xlsx")) {
    for (const auto& item : fs::directory_iterator(copy)) {
      replaceable =
          replaceable && (section_named(item.path().stem().native()) || item.path().filename() == "manifest.json");
    }
  }
  if (!replaceable)
    throw Error(std::format("{} is not from an earlier comparison; choose another folder", copy.string()));
}

struct StagingFolder {
  std::filesystem::path path;

  ~StagingFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path, ignored);
  }
};

}  // namespace

Comparison compare_into(const std::filesystem::path& bench, const std::filesystem::path& cmp,
                        const std::filesystem::path& folder) {
  Pack first(bench), second(cmp);
  if (folder.empty()) return compare_packs(first, second);
  const auto sides = {std::pair("bench", &first), {"cmp", &second}};
  for (const auto& [name, pack] : sides) check_replaceable(folder / name, {bench, cmp});
  make_folder(folder);
  const StagingFolder staging{temporary_in(folder)};
  for (const auto& [name, pack] : sides) {
    make_folder(staging.path / name);
    pack->copy_to(staging.path / name);
  }
  Comparison comparison = compare_packs(first, second);
  for (const auto& [name, pack] : sides) pack->finish_copy();
  write_xlsx(comparison_sheets(comparison), folder / "result.xlsx");
  write_file(folder / "report.json", comparison_json(comparison));
  write_file(folder / "report.html", comparison_html(comparison));
  for (const auto& [name, pack] : sides) {
    std::filesystem::remove_all(folder / name);
    std::filesystem::rename(staging.path / name, folder / name);
  }
  return comparison;
}

}  // namespace offramp
