// What a file shows of a tensor: where it is, and its dtype.
#pragma once

#include "rules/engine/context.h"

namespace offramp {

enum class Place : uint8_t { Unknown, Host, Device };

struct TensorGuess {
  bool is_tensor = false;
  Place place = Place::Unknown;
  std::string_view dtype;  // as PyTorch prints it, such as "float64"; empty if unknown
};

// Follows an expression back through the assignments of its own file, for a bounded number of steps.
TensorGuess tensor_facts(Context& context, Node expression);
// Where the result of `call` ends up: `torch.zeros(3).to(device)` is on the device.
Place final_place(Context& context, Node call);
// A call's first tensor: the receiver of a method, or the first argument of a function.
Node first_input(Context& context, Node call);
// The dtype that an expression such as `torch.double` names; otherwise empty.
std::string_view dtype_named(Context& context, Node node);
// Whether `node` lies in a module's `forward`, whose tensors are on the device in a GPU script.
bool is_in_forward(Node node);

// The torch API that a call reaches, with a tensor's methods under "torch.Tensor"; empty for any other call.
// `wanted` is asked first, as telling a tensor from other receivers is the dear part.
std::string torch_api_called(Context& context, Node call, const std::function<bool(std::string_view)>& wanted);

}  // namespace offramp
