// What the flow knows about PyTorch's values: the bits that Context::may_be asks for.
#pragma once

#include "rules/engine/context.h"

namespace offramp {

constexpr Bits free_bit(int number) { return Bits{1} << (kFirstFreeBit + number); }

// What a value may be.
inline constexpr Bits kCudaText = free_bit(0);    // "cuda" or "cuda:1"
inline constexpr Bits kDevice = free_bit(1);      // a torch.device, or its type or name
inline constexpr Bits kPorted = free_bit(2);      // something that is also used as a device
inline constexpr Bits kBackend = free_bit(3);     // the name of a process group's backend
inline constexpr Bits kTensor = free_bit(4);      // anything else that torch made
inline constexpr Bits kModule = free_bit(5);      // an nn.Module
inline constexpr Bits kOwnCuda = free_bit(6);     // an object whose class has its own `cuda` method
inline constexpr Bits kOwnIsCuda = free_bit(7);   // an object with its own `is_cuda`
inline constexpr Bits kTensorType = free_bit(8);  // torch.cuda.FloatTensor and its kin
inline constexpr Bits kOptimizer = free_bit(9);
inline constexpr Bits kScaler = free_bit(10);
inline constexpr Bits kCudaKeyed = free_bit(11);     // a dictionary with the key "cuda" or "nccl"
inline constexpr Bits kLambda = free_bit(12);        // something that pickle cannot write
inline constexpr Bits kDeviceModule = free_bit(13);  // torch.cuda or its counterpart, chosen at run time
inline constexpr Bits kLastForward = free_bit(18);

// How a value may be used.
inline constexpr Bits kToDevice = free_bit(19);
inline constexpr Bits kToBackend = free_bit(20);
inline constexpr Bits kToForeign = free_bit(21);  // in a path, a command, or a library that does not run on torch
inline constexpr Bits kToPlace =
    free_bit(22);  // something is put there; other devices are only compared or asked about

// What a slot is. These do not spread.
inline constexpr Bits kMeeting = free_bit(23);      // the two sides of a comparison
inline constexpr Bits kDeviceName = free_bit(24);   // a variable or field called `device`, or the like
inline constexpr Bits kBackendName = free_bit(25);  // one called `backend`

extern const FlowLaws kValueLaws;

// Values::Describe.
bool describe_value(Context& context, Node node, Origins& origins);

// What an argument is to PyTorch (data/torch/device-arguments.tsv).
enum class Takes : uint8_t {
  Device,    // where to put something: a name, a torch.device or an index
  Type,      // "cuda" or "cpu"
  Index,     // a card's number; in torch.cuda, also a device
  Indices,   // a list of those
  Location,  // map_location
  Backend,
};

struct DeviceArgument {
  Node value;
  Takes takes;
};
std::vector<DeviceArgument> device_arguments(Context& context, Node call);
// What the call that `value` is written in takes it as.
std::optional<Takes> taken_as(Context& context, Node value);

// "cuda", "cuda:1", "cuda:" or a template for one; and "nccl" in any case.
bool names_cuda(Node string);
bool names_nccl(Node string);
// f"{kind}:{index}", "{}:{}" or "%s:%d".
bool joins_type_and_index(Node string);
// Whether a resolved name is of a library that hands its devices to torch.
bool runs_on_torch(std::string_view name);
// Whether a call leaves torch's world, so that what it is given is no torch device.
bool is_foreign_call(Context& context, Node call);
// Whether `use` holds on to a function of torch's that this file replaces. A stand-in there would call the replacement,
// and so itself.
bool keeps_original(Context& context, Node use);
// The attribute that an argparse or click option is stored in; empty for any other call.
std::string option_destination(Node call);

}  // namespace offramp
