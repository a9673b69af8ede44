// CPU tensors over the bytes of device tensors, so that CPU kernels run without a copy.
#pragma once

#include <ATen/core/Tensor.h>
#include <c10/util/SmallVector.h>

namespace offramp::device {

// The twins of one call. There is one per tensor and one per storage, which keeps overlap checks working.
class Twins {
 public:
  at::Tensor to_host(const at::Tensor& tensor, bool written);
  // Gives the device tensors the sizes and bytes that the kernel gave their twins.
  void write_back(c10::DeviceIndex index);
  // A twin gives its original, a view of a twin gives a view, and a fresh tensor is adopted.
  at::Tensor to_device(at::Tensor result, c10::DeviceIndex index);

  struct TensorPair {
    at::Tensor device, host;
    bool written;
  };
  [[nodiscard]] c10::ArrayRef<TensorPair> tensors() const { return tensors_; }

 private:
  struct StoragePair {
    c10::StorageImpl* device;  // kept alive by tensors_
    c10::Storage host;
  };

  c10::Storage host_storage(const c10::Storage& storage);
  at::Tensor sparse_to_host(const at::Tensor& tensor, bool written);
  void set_sparse(const at::Tensor& target, const at::Tensor& host, c10::DeviceIndex index);

  c10::SmallVector<TensorPair, 6> tensors_;
  c10::SmallVector<StoragePair, 6> storages_;
};

// A CPU tensor that shares a device tensor's bytes and keeps them alive.
at::Tensor host_alias(const at::Tensor& tensor);

}  // namespace offramp::device
