// What the Python rules learn from outside the project's Python: its C++ and CUDA files, and followed packages.
#pragma once

#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "rules/recorder.h"

namespace offramp {

class PackageGraph;

struct NativeFile {
  struct Export {
    std::string name;       // a bare name for pybind11; "torch.ops.space.name" for a registered operator
    std::string place;      // "path:line"
    std::string symbol;     // the C++ function behind it, if the binding names one
    bool portable = false;  // this registers a kernel for the target, or for every device
  };
  std::vector<Export> exports;
  bool needs_cuda = false;
  bool speaks_of_cuda = false;
  std::set<std::string> functions;  // that it defines, declares or calls
};

// Reads a C++ or CUDA file, and reports it if it holds kernels.
NativeFile read_native_file(std::string_view path, std::string_view text, Recorder& recorder);

struct BeyondPython {
  struct Bound : NativeFile::Export {
    bool in_cuda_file = false;
  };
  std::map<std::string, Bound, std::less<>> exports;
  bool has_cuda_sources = false;
  std::set<std::string> host_functions, cuda_functions;  // by whether their file speaks of CUDA
  std::shared_ptr<const PackageGraph> followed;

  void add(const NativeFile& file);
  // Where the function that Python calls as `name` is bound to CUDA code; null if it is not, and empty if
  // several files bind that name.
  [[nodiscard]] const std::string* cuda_binding(std::string_view name) const;
  // Whether `name` is bound to a function that only files without CUDA know.
  [[nodiscard]] bool binds_host_code(std::string_view name) const;
};

// If every call of the project's extensions has a fallback, their sources and build steps are only `advice`.
void excuse_optional_kernels(std::vector<Finding>& findings);

}  // namespace offramp
