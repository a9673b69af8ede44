// What `--to`, `--chip`, `--torch` and `--mode` select.
#pragma once

#include <compare>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "targets/table.h"

namespace offramp {

enum class Vendor : uint8_t { Ascend, Gaudi, Portable };
enum class Mode : uint8_t { Eager, Compile, Lazy };

// A PyTorch release line. Facts do not differ between patch releases.
struct TorchVersion {
  int major = 0;
  int minor = 0;

  // Takes "2.1" or "2.1.0". Throws Error on anything else.
  static TorchVersion parse(std::string_view text);
  [[nodiscard]] std::string text() const;
  auto operator<=>(const TorchVersion&) const = default;
};

// As the user typed them; empty means the default.
struct TargetChoice {
  std::string to, chip, torch, mode;
};

struct Target {
  Vendor vendor = Vendor::Ascend;
  const Row* facts = nullptr;  // of data/targets.tsv
  const Row* chip = nullptr;   // of data/chips.tsv; null for portable
  TorchVersion torch;
  Mode mode = Mode::Eager;
  // For portable, the Ascend and Gaudi targets that it must also run on.
  std::vector<Target> members;

  // Throws Error, naming the valid values.
  static Target choose(const TargetChoice& choice);

  [[nodiscard]] std::string_view name() const { return facts->key(); }            // "ascend"
  [[nodiscard]] std::string_view title() const { return (*facts)["title"]; }      // "Ascend"
  [[nodiscard]] std::string_view device() const { return (*facts)["device"]; }    // "npu"
  [[nodiscard]] std::string_view backend() const { return (*facts)["backend"]; }  // "hccl"
  // This target, or for portable its members.
  [[nodiscard]] std::vector<const Target*> vendors() const;
  // data/<this vendor>/<topic>.tsv
  [[nodiscard]] const Table& data(std::string_view topic) const;
};

}  // namespace offramp
