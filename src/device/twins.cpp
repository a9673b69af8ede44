#include "device/twins.h"

#include <ATen/SparseTensorImpl.h>
#include <c10/core/CPUAllocator.h>

#include "device/chip.h"
#include "device/events.h"
#include "device/memory.h"
#include "device/observer.h"

namespace offramp::device {
namespace {

void copy_geometry(const at::Tensor& from, const at::Tensor& to) {
  to.unsafeGetTensorImpl()->set_sizes_and_strides(from.sizes(), from.strides(), from.storage_offset());
}

at::Tensor tensor_like(const at::Tensor& model, c10::Storage storage, c10::DispatchKey backend) {
  c10::DispatchKeySet keys(backend);
  if (model._is_zerotensor()) keys = keys.add(c10::DispatchKey::ZeroTensor);
  auto tensor = at::detail::make_tensor<c10::TensorImpl>(std::move(storage), keys, model.dtype());
  copy_geometry(model, tensor);
  if (model.is_conj()) tensor._set_conj(true);
  if (model.is_neg()) tensor._set_neg(true);
  if (model.unsafeGetTensorImpl()->is_wrapped_number()) tensor.unsafeGetTensorImpl()->set_wrapped_number(true);
  return tensor;
}

at::SparseTensorImpl& sparse_impl(const at::Tensor& tensor) {
  return *static_cast<at::SparseTensorImpl*>(tensor.unsafeGetTensorImpl());
}

at::Tensor empty_sparse(const at::Tensor& model, c10::DispatchKey backend) {
  return at::detail::make_tensor<at::SparseTensorImpl>(c10::DispatchKeySet(backend), model.dtype());
}

void fill_sparse(const at::Tensor& target, const at::Tensor& model, const at::Tensor& indices,
                 const at::Tensor& values) {
  sparse_impl(target).raw_resize_(sparse_impl(model).sparse_dim(), sparse_impl(model).dense_dim(), model.sizes());
  sparse_impl(target).set_indices_and_values_unsafe(indices, values);
  sparse_impl(target).set_coalesced(sparse_impl(model).coalesced());
}

at::Tensor adopt(at::Tensor tensor, c10::DeviceIndex index) {
  if (tensor.use_count() > 1 || tensor.storage().use_count() > 1) tensor = tensor.clone();
  c10::Storage storage = tensor.storage();
  c10::StorageImpl& bytes = *storage.unsafeGetStorageImpl();
  bytes.set_data_ptr_noswap(charge(std::move(bytes.mutable_data_ptr()), bytes.nbytes(), index));
  bytes.set_allocator(device_allocator());
  bytes.set_resizable(true);
  tensor.unsafeGetTensorImpl()->set_storage_keep_dtype(std::move(storage));
  tensor.unsafeGetTensorImpl()->_change_backend_component_keys({chip().type, index});
  return tensor;
}

}  // namespace

c10::Storage Twins::host_storage(const c10::Storage& storage) {
  for (const StoragePair& pair : storages_) {
    if (pair.device == storage.unsafeGetStorageImpl()) return pair.host;
  }
  c10::DataPtr borrowed(const_cast<void*>(storage.data()), c10::kCPU);
  c10::Storage host(c10::Storage::use_byte_size_t(), storage.nbytes(), std::move(borrowed),
                    c10::GetDefaultCPUAllocator(), storage.resizable());
  storages_.push_back({storage.unsafeGetStorageImpl(), host});
  return host;
}

at::Tensor Twins::sparse_to_host(const at::Tensor& tensor, bool written) {
  at::Tensor host = empty_sparse(tensor, c10::DispatchKey::SparseCPU);
  fill_sparse(host, tensor, to_host(sparse_impl(tensor).indices(), written),
              to_host(sparse_impl(tensor).values(), written));
  return host;
}

at::Tensor Twins::to_host(const at::Tensor& tensor, bool written) {
  for (TensorPair& pair : tensors_) {
    if (!pair.device.is_same(tensor)) continue;
    pair.written |= written;
    return pair.host;
  }
  at::Tensor host = tensor.is_sparse() ? sparse_to_host(tensor, written)
                                       : tensor_like(tensor, host_storage(tensor.storage()), c10::DispatchKey::CPU);
  tensors_.push_back({tensor, host, written});
  return host;
}

void Twins::set_sparse(const at::Tensor& target, const at::Tensor& host, c10::DeviceIndex index) {
  fill_sparse(target, host, to_device(sparse_impl(host).indices(), index),
              to_device(sparse_impl(host).values(), index));
}

void Twins::write_back(c10::DeviceIndex index) {
  for (const auto& [device, host] : storages_) {
    if (host.data() == device->data()) continue;
    void* data = host.mutable_data();
    c10::DataPtr bytes = host.set_data_ptr({data, c10::kCPU});
    device->set_data_ptr_noswap(charge(std::move(bytes), host.nbytes(), device->device().index()));
    device->set_nbytes(host.nbytes());
  }
  for (const auto& [device, host, written] : tensors_) {
    if (!written) continue;
    if (device.is_sparse()) {
      set_sparse(device, host, index);
      continue;
    }
    // A kernel may have pointed its output at other bytes with set_().
    if (host.storage().data() != device.storage().data()) {
      device.unsafeGetTensorImpl()->set_storage_keep_dtype(
          to_device(host.as_strided(host.sizes(), host.strides()), index).storage());
    }
    if (host.sizes() != device.sizes() || host.strides() != device.strides() ||
        host.storage_offset() != device.storage_offset()) {
      copy_geometry(host, device);
    }
    if (host.is_conj() != device.is_conj()) device._set_conj(host.is_conj());
  }
}

at::Tensor Twins::to_device(at::Tensor result, c10::DeviceIndex index) {
  for (const TensorPair& pair : tensors_) {
    if (pair.host.is_same(result) && (pair.written || !pair.device.is_sparse())) return pair.device;
  }
  if (result.is_sparse()) {
    at::Tensor sparse = empty_sparse(result, chip().sparse_key);
    set_sparse(sparse, result, index);
    return sparse;
  }
  if (result.layout() != c10::kStrided || result.is_quantized() || result.is_nested()) {
    const std::string_view name = called_name("");
    refuse("not-simulated", name, c10::str(name, " gives a kind of tensor that the simulated device cannot hold"));
  }
  for (const auto& [device, host] : storages_) {
    if (!result.storage().is_alias_of(host)) continue;
    return tensor_like(result, c10::intrusive_ptr<c10::StorageImpl>::reclaim_copy(device), chip().key);
  }
  return adopt(std::move(result), index);
}

at::Tensor host_alias(const at::Tensor& tensor) {
  const c10::Storage& storage = tensor.storage();
  c10::DataPtr shared =
      c10::InefficientStdFunctionContext::makeDataPtr(storage.mutable_data(), [storage](void* /*data*/) {}, c10::kCPU);
  return tensor_like(tensor, {c10::Storage::use_byte_size_t(), storage.nbytes(), std::move(shared)},
                     c10::DispatchKey::CPU);
}

}  // namespace offramp::device
