// Follows a script from its first line through the project's own functions and classes, without running it, to learn
// which loops train what, and what becomes of each value once the ranks hold slices of the batch.
#pragma once

#include "rules/distributed/value.h"

namespace offramp::ddp {

// What the tracer saw.
struct Trace {
  struct Loop {
    bool steps = false;
    bool may_evaluate = false;  // it also runs without training
    Objects loaders;
  };

  std::set<File*> files;
  std::set<Site> calls;
  std::map<Site, Loop> loops;             // that train, by the place where the loader is written
  std::map<Site, Value> losses;           // by the call of backward()
  std::map<Site, std::set<Extent>> kept;  // values that are printed, added up or compared
  std::set<Site> unproven;                // those of them that no collective is known to make whole
  bool keeps_unproven = false;            // one of which outlives its step
  std::set<Site> decisions;               // conditions that the ranks must agree on
  std::set<Site> agreed;                  // other such values
  std::map<Site, bool> writes;            // calls for one rank, and whether the others can wait for it
  std::map<Site, bool> opens;
  std::set<Site> downloads;
  std::set<Site> trackers;
  Objects optimizers;
  std::set<Site> named_models;  // the values assigned to the variables of --model
  std::map<Site, std::string> obstacles;
  std::deque<Object> objects;
};

class Tracer {
 public:
  // `sharded` holds the loops that an earlier trace found to train. Without `adds_sums`, sums and counts that outlive
  // the step stay each rank's own.
  Tracer(Program& program, Trace& trace, std::set<Site> sharded, bool adds_sums);
  void run_script(File& file);

 private:
  struct Argument {
    Node node;
    std::string_view keyword;
    Value value;
  };
  struct Call {
    Node node;
    std::vector<Argument> arguments;

    [[nodiscard]] const Argument* find(int position, std::string_view keyword = {}) const;
    [[nodiscard]] Value at(int position, std::string_view keyword = {}) const;
  };
  struct Condition {
    Site site;  // of the test, or of a `for` loop
    Value value;
  };
  struct OpenLoop {
    Site iterated;
    Objects loaders;
  };

  // statements.cpp
  void run_block(Node block);
  void run_statement(Node statement);
  void run_branches(Node clause);
  void run_for(Node loop);
  void run_loop_body(Node loop);
  void run_try(Node statement);
  void run_jump(Node statement);
  void run_import(Node statement);
  void run_class(Node definition);
  Value run_assignment(Node assignment);
  void run_update(Node update);
  Value keep_operands(Node expression, std::string_view total);
  void assign(Node target, const Value& value);
  Value import_module(std::string_view dotted);
  Value package_at(const std::string& stem);
  void run_file(File& file, Frame& frame);

  // expressions.cpp
  Value evaluate(Node expression);
  Value evaluate_name(Node name);
  Value evaluate_items(Node container);
  Value evaluate_comprehension(Node comprehension);
  Value evaluate_subscript(Node subscript);
  Value evaluate_binary(Node binary);
  Value evaluate_comparison(Node comparison);
  Value evaluate_choice(Node conditional);
  Value member(const Value& owner, std::string_view name, Node at);
  std::optional<Value> own_member(Object& object, std::string_view name, Node at);
  static Value item_of(const Value& iterable);

  // calls.cpp
  Value evaluate_call(Node node);
  Value call_object(Object& object, const Call& call);
  Value call_function(Object& function, const Call& call);
  Value call_model(Object& model, const Call& call);
  Value instantiate(Object& type, const Call& call);
  void bind_parameters(Object& function, const Call& call, Frame& frame);
  Value make_function(Node definition);
  Object* find_method(Object& type, std::string_view name, Object* self, bool inherited = false);
  static bool derives_from(const Object& type, std::string_view leaf);
  Object& make(Object::Type type, Node at, std::string_view detail = {});

  // library.cpp
  Value call_library(std::string_view name, const Call& call);
  Value call_method(const Value& object, std::string_view name, const Call& call);
  std::optional<Value> call_builtin(std::string_view name, const Call& call);
  Value call_unknown(std::string_view name, const Value& object, const Call& call);
  Value make_loader(const Call& call);
  bool note_output(std::string_view name, const Call& call);
  Value report(const Call& call, bool outlives);

  // tensors.cpp
  Value operate(std::string_view name, const Value& tensor, const Call& call, int first_option);
  static Value loss_result(std::string_view name, const Call& call, int weight_position);
  static Value apply_loss(const Value& result, const Call& call);
  static Value combined(const Value& object, const Call& call);
  void check_batch_size(const Call& call);

  // tracer.cpp
  void note_backward(const Value& loss, const Call& call);
  void note_step(const Value& stepped, const Call& call);
  Value keep(Node expression, const Value& value, bool outlives);
  void act_together();
  [[nodiscard]] Value under_conditions(Value value, size_t from = 0) const;
  void refuse(Node at, std::string reason);
  [[nodiscard]] Site site(Node node) const { return {frame_->file, node.index()}; }
  [[nodiscard]] bool in_step() const;
  [[nodiscard]] bool on_some_ranks() const;
  static bool names_rank(std::string_view variable) { return variable == "RANK" || variable == "LOCAL_RANK"; }

  Program& program_;
  Trace& trace_;
  std::set<Site> sharded_;
  bool adds_sums_;
  Frame* frame_ = nullptr;
  File* script_ = nullptr;
  std::deque<Frame> frames_;
  std::map<std::string, Object*> packages_;
  std::map<std::tuple<Site, size_t, std::string>, Object*> made_;
  std::vector<Condition> conditions_;
  std::vector<OpenLoop> loader_loops_;
  std::vector<Site> open_;  // the loops and functions under way
  std::set<Site> acting_;   // those in which the ranks meet
  size_t chain_ = 0;        // a hash of the calls under way
  int forward_depth_ = 0;   // nothing is edited within a model's forward pass
  int handlers_ = 0;
  int64_t work_ = 0;
};

}  // namespace offramp::ddp
