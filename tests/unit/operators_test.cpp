#include "targets/operators.h"

#include <gtest/gtest.h>

#include <algorithm>

namespace offramp {
namespace {

std::string_view status_on(const TargetChoice& choice, std::string_view name) {
  const Target target = Target::choose(choice);
  return operator_status(*target.data("operators").find(name), target);
}

TEST(Operators, StatusDependsOnChipAndMode) {
  EXPECT_EQ(status_on({.to = "ascend"}, "logit"), "native");
  EXPECT_EQ(status_on({.to = "ascend", .chip = "910"}, "logit"), "fallback");
  EXPECT_EQ(status_on({.to = "ascend", .chip = "950"}, "lstm_cell"), "missing");
  EXPECT_EQ(status_on({.to = "gaudi"}, "batch_norm_stats"), "missing");
  EXPECT_EQ(status_on({.to = "gaudi", .mode = "lazy"}, "batch_norm_stats"), "native");
}

TEST(Operators, DtypesDependOnChip) {
  const auto takes_int64 = [](const char* chip) {
    const Target target = Target::choose({.to = "gaudi", .chip = chip});
    const auto dtypes = operator_dtypes(*target.data("operators").find("sum"), target);
    return std::ranges::count(dtypes, "int64") > 0;
  };
  EXPECT_TRUE(takes_int64("gaudi2"));
  EXPECT_FALSE(takes_int64("gaudi3"));
}

}  // namespace
}  // namespace offramp
