#include "targets/table.h"

#include <gtest/gtest.h>

#include "report/rule.h"
#include "util/embedded.h"
#include "util/text.h"

namespace offramp {

TEST(Table, ReadsCellsListsAndEmptyCells) {
  const Table rows("# note\nname\titems\na\tx,y\nb\t-\n");
  EXPECT_TRUE(rows.find("a")->lists("items", "y"));
  EXPECT_EQ((*rows.find("b"))["items"], "");
  EXPECT_EQ(rows.find("c"), nullptr);
}

TEST(Table, EveryFactHasASourceAndAConfidence) {
  for (const EmbeddedFile& file : embedded_files()) {
    if (!file.path.starts_with("data/") || file.path == "data/sources.tsv") continue;
    const Table facts(file.contents);
    for (const Row& row : facts.rows()) {
      EXPECT_TRUE(one_of(row["confidence"], {"vendor", "third_party", "inferred"})) << file.path << " " << row.key();
      EXPECT_FALSE(row["source"].empty()) << file.path << " " << row.key();
      for (const auto id : row.list("source")) EXPECT_NE(table("sources").find(id), nullptr) << file.path << " " << id;
    }
  }
}

TEST(Table, EveryRuleNamesKnownSources) {
  for (const Rule* rule : all_rules()) {
    for (const auto id : split(rule->source, ',')) EXPECT_NE(table("sources").find(id), nullptr) << rule->id;
  }
}

}  // namespace offramp
