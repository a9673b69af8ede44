#include "project/ignore.h"

#include <gtest/gtest.h>

namespace offramp {
namespace {

bool ignored_by(std::string_view patterns, const std::string& path, bool is_folder = false) {
  IgnoreList list;
  list.add(patterns, "/p/");
  return list.ignores("/p/" + path, is_folder);
}

}  // namespace

TEST(IgnoreList, ASlashAnchorsAPattern) {
  EXPECT_TRUE(ignored_by("*.py", "a/b.py"));
  EXPECT_TRUE(ignored_by("/b.py", "b.py"));
  EXPECT_FALSE(ignored_by("/b.py", "a/b.py"));
  EXPECT_FALSE(ignored_by("a/*.py", "a/c/b.py"));
}

TEST(IgnoreList, TwoStarsSpanFolders) {
  EXPECT_TRUE(ignored_by("a/**/b", "a/b"));
  EXPECT_TRUE(ignored_by("a/**/b", "a/b/c/b"));
  EXPECT_TRUE(ignored_by("a/**", "a/b/c"));
  EXPECT_FALSE(ignored_by("a/**", "a", true));
}

TEST(IgnoreList, TheLastMatchDecides) {
  EXPECT_FALSE(ignored_by("*.py\n!keep.py", "keep.py"));
  EXPECT_TRUE(ignored_by("!keep.py\n*.py", "keep.py"));
}

TEST(IgnoreList, ReadsFoldersCommentsAndEscapes) {
  EXPECT_TRUE(ignored_by("data/  \r\n", "data", true));
  EXPECT_FALSE(ignored_by("data/", "data"));
  EXPECT_FALSE(ignored_by("#a\n/\n!", "#a"));
  EXPECT_TRUE(ignored_by("\\#a", "#a"));
}

}  // namespace offramp
