#include "device/observer.h"

#include <ATen/Parallel.h>
#include <ATen/core/Tensor.h>
#include <ATen/core/function_schema.h>
#include <ATen/record_function.h>

#include "device/chip.h"
#include "device/events.h"
#include "device/shapes.h"

namespace offramp::device {
namespace {

// What is known of one operator, by the address of its name.
struct Known {
  std::string_view name;
  std::atomic<int64_t>* count = nullptr;
  int memory_format_argument = -1;
  bool is_layer = false;
  bool unlisted_for_release = false;
};

struct ThreadCalls {
  static constexpr int kDeepest = 32;
  const at::RecordFunction* stack[kDeepest] = {};
  int depth = 0, muted = 0, backward = 0;
  // Of the outermost operator:
  Known* known = nullptr;
  bool counted = false, on_host = false, has_weight = false;
  std::unordered_map<const char*, Known>* seen = nullptr;
};

thread_local ThreadCalls thread_calls;

Known& known_operator(ThreadCalls& calls, std::string_view name) {
  if (calls.seen == nullptr) {
    thread_local std::unordered_map<const char*, Known> seen;
    calls.seen = &seen;
  }
  return (*calls.seen)[name.data()];
}

void learn(Known& known, const at::RecordFunction& call) {
  known.name = short_name(call.name());
  known.is_layer = lists(
      "linear,bilinear,matmul,mm,addmm,bmm,einsum,embedding,lstm,gru,rnn_tanh,rnn_relu,conv1d,conv2d,conv3d,"
      "conv_transpose1d,conv_transpose2d,conv_transpose3d",
      known.name);
  known.unlisted_for_release = lists(chip().facts(call.name(), call.overload_name()).unlisted, "release");
  const auto schema = call.operator_schema();
  if (schema && !known.name.starts_with("is_")) {
    known.memory_format_argument = schema->argumentIndexWithName("memory_format").value_or(-1);
  }
}

void begin_outermost(ThreadCalls& calls, const at::RecordFunction& call) {
  Known& known = known_operator(calls, call.name());
  if (known.name.empty()) learn(known, call);
  calls.known = &known;
  calls.counted = calls.has_weight = false;
  bool on_device = false, on_cpu = false, elsewhere = false;
  const auto look_at = [&](const c10::IValue& value) {
    if (value.isDevice()) on_device |= value.toDevice().type() == chip().type;
    if (!value.isTensor() || !value.toTensor().defined()) return;
    const at::Tensor& tensor = value.toTensor();
    elsewhere |=
        tensor.key_set().has(c10::DispatchKey::Python) || tensor.unsafeGetTensorImpl()->has_symbolic_sizes_strides();
    on_device |= !tensor.is_cpu() && !tensor.is_meta();
    on_cpu |= tensor.is_cpu();
    calls.has_weight |= known.is_layer && tensor.requires_grad();
  };
  const auto inputs = call.inputs();
  for (const c10::IValue& input : inputs) {
    look_at(input);
    if (input.isTensorList() && !input.toListRef().empty()) look_at(input.toListRef().front());
  }
  calls.on_host = on_cpu && !on_device && !elsewhere;
  if (!on_device || elsewhere || calls.backward > 0) return;

  if (known.unlisted_for_release) record("unlisted-operator", known.name);
  if (known.memory_format_argument >= 0 && !chip().is_gaudi()) {
    const c10::IValue& format = inputs[known.memory_format_argument];
    if (format.isInt() && format.toMemoryFormat() >= c10::MemoryFormat::ChannelsLast) {
      record("channels-last", known.name);
    }
  }
  watch_shapes(known.name, inputs, known.is_layer);
}

void end_outermost(ThreadCalls& calls) {
  if (calls.counted || !calls.on_host) return;
  static std::atomic<std::atomic<int64_t>*> host_operators = nullptr;
  if (host_operators == nullptr) host_operators = counter("host-operators", "");
  host_operators.load()->fetch_add(1, std::memory_order_relaxed);
  if (calls.backward == 0 && (calls.has_weight || calls.known->name == "linear"))
    record("host-work", calls.known->name);
}

std::unique_ptr<at::ObserverContext> on_start(const at::RecordFunction& call) {
  ThreadCalls& calls = thread_calls;
  if (call.scope() == at::RecordScope::BACKWARD_FUNCTION) {
    ++calls.backward;
  } else if (calls.muted == 0 && calls.depth < ThreadCalls::kDeepest &&
             std::string_view(call.name()).starts_with("aten::") && !at::in_parallel_region()) {
    calls.stack[calls.depth++] = &call;
    if (calls.depth == 1) begin_outermost(calls, call);
  }
  return nullptr;
}

void on_end(const at::RecordFunction& call, at::ObserverContext* /*context*/) {
  ThreadCalls& calls = thread_calls;
  if (call.scope() == at::RecordScope::BACKWARD_FUNCTION) {
    --calls.backward;
  } else if (calls.depth > 0 && calls.stack[calls.depth - 1] == &call && --calls.depth == 0) {
    end_outermost(calls);
  }
}

}  // namespace

void start_observer() {
  at::addGlobalCallback(at::RecordFunctionCallback(on_start, on_end)
                            .needsInputs(true)
                            .scopes({at::RecordScope::FUNCTION, at::RecordScope::BACKWARD_FUNCTION}));
}

std::string_view called_name(std::string_view own) {
  return thread_calls.depth > 0 ? thread_calls.known->name : short_name(own);
}

bool inside_native_operator() {
  const ThreadCalls& calls = thread_calls;
  for (int i = 0; i + 1 < calls.depth; ++i) {
    if (chip().facts(calls.stack[i]->name(), calls.stack[i]->overload_name()).status == Status::Native) return true;
  }
  return false;
}

bool inside_backward() { return thread_calls.backward > 0; }

void count_device_operator(std::string_view own) {
  ThreadCalls& calls = thread_calls;
  if (calls.muted > 0 || (calls.depth > 0 && std::exchange(calls.counted, true))) return;
  Known& known = calls.depth > 0 ? *calls.known : known_operator(calls, own);
  if (known.count == nullptr) known.count = counter("operator", called_name(own));
  known.count->fetch_add(1, std::memory_order_relaxed);
}

void leave_uncounted() { thread_calls.counted = true; }

void mute_observer(bool muted) { thread_calls.muted += muted ? 1 : -1; }

bool observer_is_muted() { return thread_calls.muted > 0; }

}  // namespace offramp::device
