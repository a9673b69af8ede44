#include "source/edits.h"

#include <gtest/gtest.h>

namespace offramp {

TEST(Edits, ApplyInPositionOrderAndOnce) {
  EXPECT_EQ(apply_edits("abcdef", {{4, 5, "E"}, {0, 1, "AA"}, {4, 5, "E"}}), "AAbcdEf");
}

TEST(Edits, InsertionsMayTouchAReplacement) {
  EXPECT_EQ(apply_edits("abc", {{1, 2, "B"}, {2, 2, ")"}, {1, 1, "("}}), "a(B)c");
}

TEST(Edits, InsertionsAtOneOffsetFollowTheirOrder) {
  EXPECT_EQ(apply_edits("ab", {{1, 1, "x", 2}, {1, 1, "y", 1}}), "ayxb");
}

TEST(Edits, OverlapsAndTiesConflict) {
  EXPECT_THROW(apply_edits("abcdef", {{0, 3, "x"}, {2, 4, "y"}}), EditConflict);
  EXPECT_THROW(apply_edits("abcdef", {{0, 3, "x"}, {1, 1, "y"}}), EditConflict);
  EXPECT_THROW(apply_edits("abcdef", {{1, 1, "x"}, {1, 1, "y"}}), EditConflict);
}

}  // namespace offramp
