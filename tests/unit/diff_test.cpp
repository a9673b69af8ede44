#include "source/diff.h"

#include <gtest/gtest.h>

namespace offramp {

TEST(Diff, AnInsertedLineLeavesItsNeighboursAsContext) {
  EXPECT_EQ(unified_diff("f", "a\nb\n", {{2, 2, "x\n"}}), "--- a/f\n+++ b/f\n@@ -1,2 +1,3 @@\n a\n+x\n b\n");
}

TEST(Diff, MarksAMissingLineEnd) {
  EXPECT_EQ(unified_diff("f", "a", {{1, 1, "\n"}}),
            "--- a/f\n+++ b/f\n@@ -1,1 +1,1 @@\n-a\n\\ No newline at end of file\n+a\n");
}

TEST(Diff, ANewFileComesFromNowhere) {
  EXPECT_EQ(unified_diff("f", std::nullopt, {{0, 0, "a\n"}}), "--- /dev/null\n+++ b/f\n@@ -0,0 +1,1 @@\n+a\n");
}

TEST(Diff, EditsThatChangeNothingGiveNothing) { EXPECT_EQ(unified_diff("f", "a\n", {{0, 1, "a"}}), ""); }

}  // namespace offramp
