// One Python file, as a rule sees it.
#pragma once

#include <map>
#include <set>

#include "rules/python.h"
#include "rules/recorder.h"
#include "source/shapes.h"
#include "source/values.h"

namespace offramp {

class Context;
struct Conversion;

// Define one at namespace scope in a rule's file, and it runs on every node of those kinds, outer nodes first.
// Kind::Module runs it once per file.
struct Check {
  using Run = void (*)(Context&, Node);
  // A check that may exempt a node must see it before the others do.
  enum Turn : uint8_t { First, Any };
  Check(std::initializer_list<Kind> kinds, Run run, Turn turn = Any);
  // For these destinations only.
  Check(std::initializer_list<Kind> kinds, Run run, std::initializer_list<Destination> destinations, Turn turn = Any);
};

// The same, but before any check, to add flow seeds and notes. It must ask nothing of the flow or the project.
struct Survey {
  Survey(std::initializer_list<Kind> kinds, Check::Run run);
};

// What all files of a run share.
struct ProjectView {
  const CheckOptions& options;
  const Modules& modules;
  std::map<Stack, std::string> support_modules;  // the names of the modules that a port adds
  const Conversion* conversion = nullptr;        // rules/distributed/plan.h

  [[nodiscard]] const std::string& support_module(Stack stack = Stack::Torch) const {
    return support_modules.at(stack);
  }
};

// A question that a rule put to the flow, and the answer it got. If the whole project answers otherwise than the
// file alone did, the file is checked again.
struct Question {
  std::vector<Slot> slots;
  Bits bits;
  bool answer;
  std::vector<Slot> unless;  // the bits in any of these make the answer no

  [[nodiscard]] bool ask(const FlowGraph& graph) const;
};

// What the edits of a file need beyond themselves.
struct Needs {
  struct Import {
    std::string statement;
    Node user;
    Stack stack = Stack::Torch;  // whose import it follows
  };
  std::vector<Import> imports;
  std::vector<Node> vendor_users;  // nodes that run only once the vendor's package is loaded
  std::vector<Node> removed_statements;
  // Names of the support module. A value chooses among the targets' own, in a portable port.
  std::map<Stack, std::map<std::string, std::string>> support;
  std::vector<Edit> watches;           // see watch_last_finding()
  std::map<uint32_t, int> insertions;  // per node, how many insertions are placed around it
};

class Context {
 public:
  Context(const ProjectView& project, std::string path, bool notebook, const Tree& tree, Names::Exports exports);

  void survey();
  void check(const FlowGraph& graph);

  [[nodiscard]] const ProjectView& project() const { return project_; }
  [[nodiscard]] const Target& target() const { return project_.options.target; }
  [[nodiscard]] bool targets(Vendor vendor) const { return target().vendor == vendor; }
  // The target of this vendor that the code must run on, also as part of a portable port; otherwise null.
  [[nodiscard]] const Target* runs_on(Vendor vendor) const;
  [[nodiscard]] const std::string& path() const { return path_; }
  [[nodiscard]] bool writes_for(Destination destination) const { return project_.options.destination == destination; }
  [[nodiscard]] bool is_notebook() const { return notebook_; }
  [[nodiscard]] Node root() const { return tree_.root(); }
  [[nodiscard]] bool mentions(std::string_view text) const;

  Names& names() { return names_; }
  [[nodiscard]] const Scopes& scopes() const { return names_.scopes(); }
  Values& values() { return values_; }
  // names().resolve(), with each API under its one usual name (data/torch/aliases.tsv), and the support module's
  // names under "<support>".
  std::string_view api(Node node) {
    std::optional<std::string_view>& known = node_apis_[node.index()];
    return known ? *known : *(known = usual_name(names_.resolve(node)));
  }
  std::string_view usual_name(std::string_view name);
  // Makes a string last as long as the file's check.
  std::string_view keep(std::string text) { return names_.keep(std::move(text)); }
  std::string_view called(Node call) { return call.is(Kind::Call) ? api(callee(call)) : std::string_view(); }
  // Whether a resolved name belongs to the project.
  [[nodiscard]] bool is_own(std::string_view name) const;

  // Whether the value of `expression` may have any of `bits` (rules/torch/kinds.h). Ask the rarest bit first.
  bool may_be(Node expression, Bits bits);
  bool slot_has(Slot slot, Bits bits);
  // A survey notes a fact, and a check of any file can ask whether some file did.
  void note(std::string_view fact, std::string_view about = {});
  bool noted(std::string_view fact, std::string_view about = {});
  // Whether any of `facts` is noted and none of `unless`. As one question, it has fewer files checked again.
  bool noted_unless(const std::vector<std::string_view>& facts, const std::vector<std::string_view>& unless,
                    std::string_view about);

  void report(const Rule& rule, Level level, Node at, std::string message, std::string remedy, std::string cause = {});
  // Adds to a number in the report's summary.
  void count(const std::string& name, int64_t more = 1) { counts_[name] += more; }
  // No further check sees this node or anything in it.
  void exempt(Node node) { exempt_[node.index()] = true; }
  [[nodiscard]] bool is_exempt(Node node) const { return exempt_[node.index()]; }

  Recorder& recorder() { return recorder_; }
  ApiUses& apis() { return apis_; }
  Needs& needs() { return needs_; }
  [[nodiscard]] const std::vector<Question>& questions() const { return questions_; }
  [[nodiscard]] const std::map<std::string, int64_t>& counts() const { return counts_; }

  // Computes a fact about the file once. The type of `compute` names the fact, so pass a lambda.
  template <class Compute>
  bool once(const Compute& compute) {
    static const char key = 0;
    if (const auto known = facts_.find(&key); known != facts_.end()) return known->second;
    return facts_[&key] = static_cast<bool>(compute());
  }

 private:
  [[nodiscard]] bool is_own_module(std::string_view name) const;
  bool ask(std::vector<Slot> slots, Bits bits, std::vector<Slot> unless = {});

  const ProjectView& project_;
  std::string path_;
  bool notebook_;
  const Tree& tree_;
  Names names_;
  Values values_;
  Recorder recorder_;
  const FlowGraph* graph_ = nullptr;
  std::vector<Question> questions_;
  std::vector<bool> exempt_;
  std::vector<std::optional<std::string_view>> node_apis_ = decltype(node_apis_)(tree_.size());
  std::unordered_map<std::string_view, std::string> usual_names_;
  mutable std::map<std::string, bool, std::less<>> own_names_;
  std::map<const void*, bool> facts_;
  std::map<std::string, int64_t> counts_;
  ApiUses apis_;
  Needs needs_;
};

}  // namespace offramp
