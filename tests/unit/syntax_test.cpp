#include "source/syntax.h"

#include <gtest/gtest.h>

#include <array>
#include <random>

#include "rules/python.h"

namespace offramp {

TEST(Syntax, AcceptsWhatPythonAccepts) {
  for (const char* source :
       {"", "\xEF\xBB\xBFx = 1\r\n", "# a\rif x:\r  y\r", "def f():\n  return a, *[None] * 3\n", "x = f'{n:=4}'\n",
        "if x:\n    y = (a.\n  b)\n", "print >> f, x\n", "a = 1; \\\n  b = 2\n", "type A[T] = list[T]\n",
        "# coding: latin-1\nx = '\xE4'\n", "# coding: gbk\nx = '\x81\\'\n"}) {
    EXPECT_FALSE(Tree(source).error()) << source;
  }
}

TEST(Syntax, RejectsWhatPythonRejects) {
  for (const char* source : {"def f(:\n", "print 'a'\n", "a = 1\n  b = 2\n", "if x:\npass\n", "f(a=1, b)\n",
                             "f(a=1, a=2)\n", "from a import b.c\n", "try:\n  a\nb\n"}) {
    EXPECT_TRUE(Tree(source).error()) << source;
  }
  EXPECT_TRUE(Tree(std::string("a\0=\0", 4)).error());
}

TEST(Syntax, RefusesNestingPastTheLimit) {
  const Tree tree("x = " + std::string(10'000, '[') + std::string(10'000, ']'));
  ASSERT_TRUE(tree.error());
  EXPECT_EQ(tree.error()->cause, "it nests more than 2000 deep");
}

TEST(Syntax, NodesKnowTheirNeighbours) {
  const Tree tree("f(a, b)  # c\n");
  const Node arguments = tree.root().first().first()[Field::Arguments];
  EXPECT_EQ(arguments.last().text(), "b");
  EXPECT_EQ(arguments.last().previous(), arguments.first());
  EXPECT_FALSE(arguments.last().next());
  EXPECT_FALSE(arguments.first().previous().first().parent());
}

// Each rule's example, with stretches of the others spliced in, is ported to valid Python or reported as invalid.
TEST(Syntax, DamagedProgramsArePortedOrRefused) {
  std::vector<std::string> examples;
  for (const Rule* rule : all_rules()) {
    if (!rule->example.empty() && !Tree(std::string(rule->example)).error()) examples.emplace_back(rule->example);
  }
  const char* rounds = std::getenv("DAMAGE_ROUNDS");
  std::mt19937 random(1);
  for (int round = 0; round < (rounds == nullptr ? 200 : std::atoi(rounds)); ++round) {
    std::string source = examples[random() % examples.size()];
    for (int splice = 0; splice < 3; ++splice) {
      const Tree into(source);
      const Tree from(examples[random() % examples.size()]);
      const Node hole(into, 1 + random() % (into.size() - 1));
      const std::string spliced = apply_edits(
          source, {{hole.begin(), hole.end(), std::string(Node(from, 1 + random() % (from.size() - 1)).text())}});
      if (splice == 2 || !Tree(spliced).error()) source = spliced;
    }
    const auto choices = std::to_array<TargetChoice>(
        {{"ascend"}, {"ascend", "910", "2.1"}, {"gaudi", "", "", "lazy"}, {"gaudi", "", "", "compile"}, {"portable"}});
    CheckOptions options{.target = Target::choose(choices.at(round % choices.size())), .threads = 1};
    if (round % 3 == 0 && options.target.vendor != Vendor::Portable) {
      options.destination = Destination::Process;
      options.count_redirects = true;
    }
    const PythonOutcome result = check_python({{"a.py", [&] { return source; }}}, options);
    for (const Finding& finding : result.files.front().findings)
      EXPECT_NE(finding.rule, "unsafe-edit") << round << " " << finding.message << "\n" << source;
  }
}

}  // namespace offramp
