// A pack on disk: offramp's own (docs/pack-format.md), or msprobe's in the same terms.
#pragma once

#include <array>
#include <compare>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "pack/entry.h"
#include "pack/zip.h"

namespace offramp {

inline constexpr int kPackVersion = 1;
inline constexpr int kEverywhere = -1;

enum class Section : uint8_t { Env, Pip, Dataset, Weights, Hyperparameters, Random };
inline constexpr std::array<std::string_view, 6> kSectionNames = {
    "env", "pip", "dataset", "weights", "hyperparameters", "random"};
inline std::string_view section_name(Section section) { return kSectionNames.at(static_cast<size_t>(section)); }
std::optional<Section> section_named(std::string_view name);

struct PackPlace {
  Section section;
  int rank = kEverywhere;
  int step = kEverywhere;  // how many optimizer steps came before

  auto operator<=>(const PackPlace&) const = default;
};

struct Manifest {
  bool has_command = false;
  int steps = 0;  // asked for
  int command_status = 0;
  std::string problems;  // what could not be recorded
};

using PackEntries = std::map<PackPlace, Entry>;

// Throws Error.
void write_pack(const std::filesystem::path& path, const Manifest& manifest, const PackEntries& entries);

class Pack {
 public:
  // A file in the zip, and what goes before its keys.
  struct Source {
    std::string member, prefix;
  };

  // Throws Error, as the other functions do for a damaged file.
  explicit Pack(const std::filesystem::path& path);

  [[nodiscard]] bool is_msprobe() const { return is_msprobe_; }
  [[nodiscard]] const Manifest& manifest() const { return manifest_; }
  [[nodiscard]] const std::map<PackPlace, std::vector<Source>>& places() const { return places_; }
  [[nodiscard]] bool has(const PackPlace& place) const { return places_.contains(place); }
  // Empty if there is none. From any thread.
  [[nodiscard]] Entry read(const PackPlace& place) const;

  // msprobe counts the calls of a model as steps. This regroups them into the optimizer steps of one of our packs.
  void align_with(const Pack& ours);
  // From now on, files are copied to `folder` as they are read, without the secrets that msprobe keeps.
  void copy_to(const std::filesystem::path& folder);
  // Copies those that have not been read.
  void finish_copy() const;

 private:
  void read_manifest();
  void copy_member(const std::string& member, std::string_view text) const;
  [[nodiscard]] Entry parse(const std::string& member, std::string text) const;

  ZipReader zip_;
  Manifest manifest_;
  bool is_msprobe_ = false;
  bool is_aligned_ = false;
  std::map<PackPlace, std::vector<Source>> places_;
  std::filesystem::path copy_folder_;
  mutable std::map<std::string, std::once_flag> copied_;
};

}  // namespace offramp
