#include "source/lines.h"

#include <gtest/gtest.h>

#include <string>

namespace offramp {

TEST(Lines, CountsCharactersInALongLine) {
  std::string text = "é\n";
  for (int i = 0; i < 5000; ++i) text += "训a";
  const Lines lines(text);
  for (const int pairs : {4000, 0, 255, 256, 257, 5000}) EXPECT_EQ(lines.column(3 + 4 * pairs), 1 + 2 * pairs);
}

}  // namespace offramp
