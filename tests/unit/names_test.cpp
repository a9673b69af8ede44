#include "source/names.h"

#include <gtest/gtest.h>

#include "source/shapes.h"

namespace offramp {
namespace {

// What the argument of `probe(...)` resolves to.
std::string probed(const std::string& source) {
  const Tree tree(source);
  EXPECT_FALSE(tree.error()) << source;
  Names names(tree, [](std::string_view module, std::string_view name, bool starred) {
    return starred && name == "known" ? std::string(module) + ".known" : "";
  });
  // In source order, as a check would ask.
  for (const Node node : tree.root().walk()) names.resolve(node);
  const Node call = tree.root().walk().find([](Node node) { return callee_name(node) == "probe"; });
  return std::string(names.resolve(argument(call, 0)));
}

}  // namespace

TEST(Names, FollowImportsAndAliases) {
  EXPECT_EQ(probed("import a.b\nprobe(a.b.c)"), "a.b.c");
  EXPECT_EQ(probed("import a.b as x\nprobe(x.c)"), "a.b.c");
  EXPECT_EQ(probed("from ..a import b as x\nprobe(x.c)"), "..a.b.c");
  EXPECT_EQ(probed("from . import b\nprobe(b)"), ".b");
  EXPECT_EQ(probed("import a\nx, y = a.b, 1\nz = (x)\nprobe(z().c)"), "a.b().c");
  EXPECT_EQ(probed("import a\nwith a.b() as x:\n  probe(x.c)"), "a.b().c");
  EXPECT_EQ(probed("try:\n  import a\nexcept ImportError:\n  a = None\nprobe(a.b)"), "a.b");
  EXPECT_EQ(probed("import a\nclass C:\n  def f(self):\n    self.x = a.b()\n  def g(self):\n    probe(self.x.c)"),
            "a.b().c");
}

TEST(Names, StarImportsGiveOnlyWhatIsKnown) {
  EXPECT_EQ(probed("from a import *\nprobe(known.b)"), "a.known.b");
  EXPECT_EQ(probed("from a import *\nprobe(other)"), "");
  EXPECT_EQ(probed("from a import *\nknown = 1\nprobe(known)"), "");
}

TEST(Names, ShadowingMakesUnknown) {
  for (const char* shadow :
       {"def f(a):\n  probe(a)", "def f():\n  probe(a)\n  a = 1", "[probe(a) for a in x]", "lambda *a: probe(a)",
        "for a in x:\n  probe(a)", "a = 1\nprobe(a)", "if x:\n  a = 1\nprobe(a)", "del a\nprobe(a)",
        "while x:\n  probe(a)\n  a = 1", "def f():\n  global a\n  a = 1\nprobe(a)",
        "try: pass\nexcept E as a: probe(a)", "match x:\n  case [a]: probe(a)", "[(a := y) for y in x]\nprobe(a)"}) {
    EXPECT_EQ(probed(std::string("import a\n") + shadow), "") << shadow;
  }
}

TEST(Names, ScopesEndWhereTheyShould) {
  for (const char* source :
       {"def f(a=probe(a)): pass", "class C:\n  a = 1\n  def f(self):\n    probe(a)", "[a for a in probe(a)]",
        "probe(a)\na = 1", "a = probe(a)", "class C:\n  a = probe(a)", "def f(a): pass\nprobe(a)"}) {
    EXPECT_EQ(probed(std::string("import a\n") + source), "a") << source;
  }
}

TEST(Names, ACycleIsUnknown) { EXPECT_EQ(probed("def f():\n  probe(a)\na = b\ndef g():\n  global b\n  b = a"), ""); }

}  // namespace offramp
