#include "rules/project/versions.h"

#include <gtest/gtest.h>

namespace offramp {

TEST(Versions, MeetPipPoetryAndCondaConstraints) {
  for (const char* met :
       {"", "*", "==2.10", "==2.10.0+cu121", "==2.*", " (>=2.9, <3)", "~=2.1", "^2.1", "=2.10", "!=2.1"}) {
    EXPECT_TRUE(version_meets("2.10.0", met)) << met;
  }
  for (const char* unmet : {"==2.1", "==2.1.*", "<2.10", ">2.10", "~=2.9.0", "~2.9", "^1.13", "=2.1", ">=2,!=2.10.*"}) {
    EXPECT_FALSE(version_meets("2.10.0", unmet)) << unmet;
  }
}

}  // namespace offramp
