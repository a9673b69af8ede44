#include <format>

#include "rules/engine/fix.h"
#include "rules/torch/kinds.h"
#include "util/text.h"

namespace offramp {
namespace {

const Rule kCompileRule({
    .id = "compile",
    .title = "torch.compile needs the target's backend",
    .reason =
        "Gaudi has hpu_backend in place of Inductor, takes none of Inductor's options, and compiles nothing in lazy "
        "mode. Ascend runs Inductor with Triton-Ascend, and has npugraphs for cudagraphs. With `--mode compile`, "
        "a model is compiled in place, which keeps its attributes and checkpoint keys.",
    .example = "import torch\n\ndouble = torch.compile(lambda x: 2 * x, backend=\"cudagraphs\")\n",
    .source = "torch-npu,gaudi-bridge",
});

constexpr std::string_view kHpuBackend = "hpu_backend";

bool is_compile_method(Context& context, Node node) {
  return node.is(Kind::Attribute) && last_name(node) == "compile" && call_of(node) &&
         positional_count(call_of(node)) == 0 && context.may_be(node.first(), kModule);
}

void port_for_ascend(Context& context, Node name, Node backend) {
  if (plain_string(backend) == "cudagraphs") {
    Fix fix(context, name);
    fix.replace(backend, fix.quoted("npugraphs"));
    fix.commit(kCompileRule, "the cudagraphs backend is CUDA's");
  } else if (!backend || plain_string(backend) == "inductor") {
    context.report(kCompileRule, Level::Review, name, "on Ascend, Inductor needs the package triton-ascend",
                   "Install it in place of triton, or pass backend=\"npugraphs\" or \"aot_eager\".");
  }
}

void set_gaudi_arguments(Context& context, Fix& fix, Node name, Node call) {
  const bool lazy = context.target().mode == Mode::Lazy;
  const std::string_view keyword = lazy ? "disable" : "backend";
  const std::string value = lazy ? "True" : fix.quoted(kHpuBackend);
  if (!call) return fix.wrap(name, "", std::format("({}={})", keyword, value));
  // Inductor's settings go. The first of them gives its place to the new argument.
  std::vector<Node> gone;
  for (const Node given : arguments(call)) {
    const std::string_view key = given.is(Kind::Keyword) ? given.first().text() : "";
    if (key == keyword || (!lazy && one_of(key, {"mode", "options"}))) gone.push_back(given);
  }
  if (gone.empty()) return fix.append_argument(call, std::format("{}={}", keyword, value));
  fix.replace(gone.front(), std::format("{}={}", keyword, value));
  fix.remove_items({gone.begin() + 1, gone.end()});
}

void check_compile(Context& context, Node name) {
  const bool method = is_compile_method(context, name);
  if (!method && (context.api(name) != "torch.compile" || name.field() == Field::Object || is_store(name))) return;
  if (name.is(Kind::Identifier) && context.scopes().reaching(name).front()->how != Binding::Imported) return;
  if (!method && keeps_original(context, name)) return;
  const Node call = call_of(name);
  const Node backend = keyword_value(call, "backend");
  if (context.targets(Vendor::Ascend)) return port_for_ascend(context, name, backend);
  const auto literal = plain_string(backend);
  const bool lazy = context.target().mode == Mode::Lazy;
  if (lazy ? keyword_value(call, "disable").text() == "True" : literal && !one_of(*literal, {"inductor", "cudagraphs"}))
    return;
  const bool settled_here =
      name.parent().is(Kind::Decorator) || (call && !has_splat(call) && (lazy || !backend || literal));
  Fix fix(context, name);
  if (context.targets(Vendor::Gaudi) && settled_here) {
    set_gaudi_arguments(context, fix, name, call);
  } else if (method || lazy) {
    return context.report(kCompileRule, lazy || backend ? Level::Manual : Level::Review, name,
                          "this compiles with a backend that Gaudi may lack",
                          lazy ? "Lazy mode compiles nothing: pass disable=True."
                               : "Pass backend=\"hpu_backend\" there, or use torch.compile(model) and port again.");
  } else {
    fix.replace(name, fix.support("compile"));
  }
  fix.commit(kCompileRule, lazy ? "torch.compile does not work in lazy mode" : "Gaudi does not run Inductor");
}

// The model is the one whose parameters an optimizer is given.
Node optimised_model(Context& context, Node call) {
  if (!call.is(Kind::Call) || !(context.values().origins(call).bits & kOptimizer) || receiver(call).is(Kind::Call))
    return call.missing();
  const Node model =
      receiver(call[Field::Arguments].walk().find([](Node part) { return callee_name(part).ends_with("parameters"); }));
  const bool is_local = context.scopes().scope_of(model) == context.scopes().scope_of(call);
  return model && is_local && root_of(model).is(Kind::Identifier) && model.text() != "self" ? model : call.missing();
}

// Failing that, it is the one that is put into training mode.
Node trained_model(Node call) {
  const Node model = callee_name(call) == "train" && is_statement(call) && !call[Field::Arguments].first()
                         ? receiver(call)
                         : call.missing();
  return has_word(model.text(), "model") || has_word(model.text(), "net") ? model : call.missing();
}

void survey_models(Context& context, Node call) {
  if (context.target().mode != Mode::Compile) return;
  if (callee_name(call) == "compile" && (context.called(call) == "torch.compile" || call.text().contains(kHpuBackend)))
    context.note("compiles", context.path());
  if (optimised_model(context, call)) context.note("optimised model");
  if (trained_model(call)) context.note("trained model");
}

void wrap_model(Context& context, Node call) {
  if (context.target().mode != Mode::Compile) return;
  const bool compiles = context.once([&] { return context.noted("compiles", context.path()); });
  if (callee_name(call) == "backward" && !compiles && !context.noted("optimised model") &&
      !context.noted("trained model")) {
    context.report(kCompileRule, Level::Review, call, "no model was found to compile, so this runs in eager mode",
                   "Wrap the model in torch.compile(model, backend=\"hpu_backend\").");
  }
  Node model = optimised_model(context, call);
  if (!model && trained_model(call) && !context.noted("optimised model")) model = trained_model(call);
  if (!model || compiles) return;
  Fix fix(context, call);
  fix.insert_before(statement_of(call), std::format("{}.compile(backend={})", model.text(), fix.quoted(kHpuBackend)));
  fix.commit(kCompileRule, std::format("`--mode compile` compiles `{}`", model.text()));
}

const Survey kModelSurvey({Kind::Call}, survey_models);
const Check kCompileCheck({Kind::Attribute, Kind::Identifier}, check_compile);
const Check kWrapModelCheck({Kind::Call}, wrap_model);

}  // namespace
}  // namespace offramp
