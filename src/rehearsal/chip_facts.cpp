#include "rehearsal/chip_facts.h"

#include <format>

#include "targets/operators.h"
#include "util/text.h"

namespace offramp {

std::string chip_facts(const Target& target) {
  std::string text = std::format("missing-dtypes\t{},{}\n", (*target.chip)["bfloat16"] == "yes" ? "" : "bfloat16",
                                 (*target.chip)["complex"] == "yes" ? "" : "complex");
  for (const Row& row : target.data("autocast").rows()) {
    text += std::format("autocast\t{}\t{}\n", row.key(), row["policy"]);
  }
  const std::string release = target.torch.text();
  for (const Row& row : target.data("operators").rows()) {
    text += std::format("operator\t{}\t{}\t{}\t{}\t{}\t{}{}\n", row.key(), operator_status(row, target),
                        operator_exception(row, "jit"), operator_exception(row, "sparse"),
                        join(operator_dtypes(row, target), ","), row["unlisted"],
                        row.lists("unlisted", release) ? ",release" : "");
  }
  return text;
}

}  // namespace offramp
