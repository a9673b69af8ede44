#include "util/printable.h"

#include <gtest/gtest.h>

namespace offramp {

TEST(Printable, KeepsText) { EXPECT_EQ(printable("a\tb 训练 é 🙂"), "a\tb 训练 é 🙂"); }

TEST(Printable, SpellsOutControls) {
  EXPECT_EQ(printable("\x1b[2J\n\x7f"), "\\x1b[2J\\x0a\\x7f");
  EXPECT_EQ(printable("\xc2\x9b"), "\\xc2\\x9b");
}

TEST(Printable, SpellsOutWhatIsNotUtf8) {
  EXPECT_EQ(printable("caf\xe9!"), "caf\\xe9!");
  EXPECT_EQ(printable("\xc0\xaf \xed\xa0\x80 \xe8\xae"), "\\xc0\\xaf \\xed\\xa0\\x80 \\xe8\\xae");
}

}  // namespace offramp
