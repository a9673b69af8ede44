#include <format>

#include "rules/tensorflow/file.h"
#include "util/text.h"

namespace offramp {
namespace {

const Rule kGpuSetUp({
    .id = "tf-gpu",
    .title = "TensorFlow code that names, lists or sets up GPUs",
    .reason = "There are none. The adapter takes over the work of the CPU device, and manages the NPU's memory itself.",
    .example = "import tensorflow as tf\n\nwith tf.device('/gpu:0'):\n    total = tf.ones(2)\n",
    .source = "tf-adapter",
});

bool names_gpu(Node node) {
  return static_cast<bool>(
      node.walk().find([](Node part) { return part.is(Kind::String) && has_word(string_body(part), "gpu"); }));
}

void remove_gpu_setting(TensorFlowFile& file, Node call) {
  if (has_word(call[Field::Arguments].text(), "cpu") || has_word(call[Field::Arguments].text(), "cpus")) return;
  Fix fix = file.fix(call);
  if (is_statement(call)) {
    fix.remove_statement(call.parent());
  } else {
    fix.replace(call, "None");
  }
  fix.commit(kGpuSetUp, std::format("{} sets up a GPU", callee_name(call)));
}

// A helper that returns the names of the GPUs.
bool lists_gpu_names(Node function) {
  const Node result = function[Field::Body].last().first();
  return function.is(Kind::Function) && function.text().contains("list_local_devices") &&
         result.is(Kind::ListComprehension) && last_name(result.first()) == "name" && names_gpu(result);
}

// '/gpu:0', or a template for one, without a job or task.
bool is_local_device_name(Node name) {
  while (name.is(Kind::Binary)) name = name.first();
  if (callee_name(name) == "format") name = receiver(name);
  return name.is(Kind::String) && names_gpu(name) && !has_word(name.text(), "job") && !has_word(name.text(), "task");
}

void check_gpu_call(TensorFlowFile& file, Node call) {
  const std::string_view name = file.called(call), leaf = leaf_of(name);
  if (name.starts_with("tf.config.") && one_of(leaf, {"set_memory_growth", "set_virtual_device_configuration",
                                                      "set_logical_device_configuration", "set_visible_devices"})) {
    return remove_gpu_setting(file, call);
  }
  const Node device = argument(call, 0, "device_name");
  const bool places_on_gpu = name == "tf.device" && names_gpu(device) && !device.is(Kind::Conditional);
  if (places_on_gpu && !is_local_device_name(unwrap(device))) {
    file.context.report(kGpuSetUp, Level::Review, device, "this names a GPU, which Ascend lacks",
                        "Name the CPU device in its place: the NPU takes that one's work.");
  } else if (places_on_gpu) {
    Fix fix = file.fix(device);
    fix.replace(device, fix.quoted("/cpu:0"));
    fix.commit(kGpuSetUp, "this names a GPU, and the NPU takes the work of the CPU device");
  } else if (file.uses_sessions() && lists_gpu_names(file.context.names().definition(callee(call)))) {
    Fix fix = file.fix(call);
    fix.replace(call, std::format("[{}]", fix.quoted("/device:CPU:0")));
    fix.commit(kGpuSetUp, "this list of GPUs is empty, so nothing would be built for any device");
  } else if (one_of(name, {"tf.test.is_gpu_available", "tf.test.gpu_device_name"}) ||
             (name.starts_with("tf.config.") && leaf.starts_with("list_") && names_gpu(call))) {
    file.context.report(kGpuSetUp, Level::Review, call, "this finds no GPU on Ascend",
                        "Check that the branch for the CPU is the one that the NPU should run.");
  } else if (!file.uses_sessions() && name.starts_with("tf.config.threading.set_")) {
    file.context.report(kGpuSetUp, Level::Manual, call,
                        "this raises once the NPU is open, as TensorFlow has then started",
                        "Set TF_NUM_INTRAOP_THREADS or TF_NUM_INTEROP_THREADS instead.");
  }
}

const TensorFlowCheck kGpuCallCheck({Kind::Call}, check_gpu_call);

}  // namespace
}  // namespace offramp
