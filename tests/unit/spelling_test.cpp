#include "util/spelling.h"

#include <gtest/gtest.h>

namespace offramp {

TEST(Spelling, FindsSlipsAndShortForms) {
  const std::vector<std::string> flags = {"-t", "--to", "--torch", "--distributed", "--in-place"};
  EXPECT_EQ(likely_meant("--too", flags), "--to");
  EXPECT_EQ(likely_meant("-to", flags), "--to");
  EXPECT_EQ(likely_meant("--TROCH", flags), "--torch");
  EXPECT_EQ(likely_meant("--in_plase", flags), "--in-place");
  EXPECT_EQ(likely_meant("--dist", flags), "--distributed");
}

TEST(Spelling, DoesNotGuess) {
  EXPECT_EQ(likely_meant("-x", {"-t", "-r"}), "");
  EXPECT_EQ(likely_meant("", {"ascend"}), "");
  EXPECT_EQ(likely_meant(std::string(1 << 20, 'a'), {"ascend"}), "");
  EXPECT_EQ(suggest_among("gaudi4", {"gaudi2", "gaudi3"}), "choose from gaudi2, gaudi3");
}

}  // namespace offramp
