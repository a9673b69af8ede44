// CUDA and C++ files. They are read as tokens: macros and templates leave nothing surer to be had.

#include <algorithm>
#include <cctype>
#include <format>

#include "rules/scan/beyond_python.h"
#include "rules/scan/kernels.h"
#include "util/text.h"

namespace offramp {

const Rule kCudaKernel({
    .id = "cuda-kernel",
    .title = "A CUDA source file",
    .reason = "Neither vendor compiles CUDA. If every call of the project's extensions has a fallback behind "
              "`except ImportError`, this is `advice`.",
    .example = "// scale.cu\n__global__ void scale(float* x) { x[threadIdx.x] *= 2; }\n",
    .source = "offramp",
});

namespace {

bool is_word_byte(char c) { return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_'; }

// Words, strings with their opening quote, and single marks, without comments.
std::vector<std::string_view> native_tokens(std::string_view text) {
  std::vector<std::string_view> tokens;
  for (size_t at = 0, end = 0; at < text.size(); at = std::min(end, text.size())) {
    const std::string_view rest = text.substr(at);
    end = at + 1;
    if (rest.starts_with("//")) {
      end = text.find('\n', at);
    } else if (rest.starts_with("/*")) {
      end = std::min(text.find("*/", at + 2), text.size()) + 2;
    } else if (rest.starts_with('"')) {
      while (end < text.size() && text[end] != '"' && text[end] != '\n') end += text[end] == '\\' ? 2 : 1;
      tokens.push_back(rest.substr(0, end++ - at));
    } else if (is_word_byte(rest[0])) {
      while (end < text.size() && is_word_byte(text[end])) ++end;
      tokens.push_back(rest.substr(0, end - at));
    } else if (std::isspace(static_cast<unsigned char>(rest[0])) == 0) {
      tokens.push_back(rest.substr(0, 1));
    }
  }
  return tokens;
}

// The name before the parameter list that follows `__global__`.
std::string_view kernel_name(const std::vector<std::string_view>& tokens, size_t qualifier) {
  for (size_t i = qualifier + 1; i + 1 < std::min(tokens.size(), qualifier + 64); ++i) {
    if (tokens[i + 1] == "(" && is_word_byte(tokens[i][0]) && !tokens[i].starts_with("__") &&
        !tokens[i].contains("LAUNCH_BOUNDS")) {
      return tokens[i];
    }
  }
  return {};
}

bool includes_cuda(const std::vector<std::string_view>& tokens, size_t directive) {
  const size_t last = std::min(tokens.size(), directive + 5);
  for (size_t i = directive + 1; i < last && tokens[i] != "#" && tokens[i] != ">"; ++i) {
    if (tokens[i].contains("cuda") || tokens[i].starts_with("cublas")) return true;
  }
  return false;
}

}  // namespace

std::string kernel_remedy(const Target& target) {
  constexpr std::string_view kFirst = "Write the same computation with PyTorch's operators";
  if (target.vendor == Vendor::Portable) return std::format("{}, and use the kernel only for CUDA tensors.", kFirst);
  return std::format("{}. If that is too slow, write {}.", kFirst,
                     target.vendor == Vendor::Ascend ? "an Ascend C operator, or a Triton kernel for triton-ascend"
                                                     : "a TPC-C kernel and bind it with Intel's CustomOp API");
}

NativeFile read_native_file(std::string_view path, std::string_view text, Recorder& recorder) {
  const std::vector<std::string_view> tokens = native_tokens(text);
  const auto offset = [&](std::string_view token) { return static_cast<uint32_t>(token.data() - text.data()); };
  const auto token = [&](size_t i) { return i < tokens.size() ? tokens[i] : std::string_view(); };
  const bool is_cuda_source = lower(path).ends_with(".cu");
  NativeFile file{.needs_cuda = is_cuda_source, .speaks_of_cuda = is_cuda_source};
  std::vector<std::string_view> kernels;
  std::string_view space, key;  // of the TORCH_LIBRARY block that the token is in
  for (size_t i = 0; i < tokens.size(); ++i) {
    const std::string_view word = tokens[i];
    file.speaks_of_cuda |= word.size() >= 4 && word != "is_cuda" && word[0] != '"' && lower(word).contains("cuda");
    if (token(i + 1) == "(") file.functions.emplace(word);
    if (word == "include") file.needs_cuda |= includes_cuda(tokens, i);
    if (word == "__global__" && !kernel_name(tokens, i).empty()) kernels.push_back(kernel_name(tokens, i));
    if (word == "PYBIND11_MODULE") space = key = {};
    if (word.starts_with("TORCH_LIBRARY") || word.starts_with("STABLE_TORCH_LIBRARY")) {
      space = token(i + 2);
      key = word.contains("_IMPL") ? token(i + 4) : "";
    }
    if (!one_of(word, {"def", "impl"}) || token(i + 1) != "(") continue;
    const size_t at = token(i + 2).starts_with("TORCH_SELECTIVE") ? i + 4 : i + 2;
    if (!token(at).starts_with('"')) continue;
    std::string_view name = tokens[at].substr(1, tokens[at].find_first_of("(.") - 1);
    name = name.substr(name.rfind(':') + 1);
    const std::string_view device = key.empty() ? std::string_view(token(at + 5)) : key;  // , torch::kCUDA
    const bool portable = one_of(key, {"PrivateUse1", "HPU"}) || key.starts_with("Composite");
    // A schema alone, or a kernel for another device, binds nothing to CUDA.
    const bool binds = word == "def" ? space.empty() || token(at + 1) == "," : portable || device.ends_with("CUDA");
    if (!binds) continue;
    size_t symbol = at + 2;  // the last name of `&space::function`
    while (one_of(token(symbol), {"&", ":"}) || token(symbol + 1) == ":") ++symbol;
    file.exports.push_back({space.empty() ? std::string(name) : std::format("torch.ops.{}.{}", space, name),
                            std::format("{}:{}", path, recorder.lines().line(offset(word))), std::string(token(symbol)),
                            portable});
  }
  file.needs_cuda |= !kernels.empty();
  if (kernels.empty() && !is_cuda_source) return file;

  std::string message = "This file is CUDA code";
  if (!kernels.empty()) {
    message = std::format("`{}` is a CUDA kernel", kernels.front());
    if (kernels.size() > 1) message += std::format(", the first of {} in this file", kernels.size());
  }
  recorder.report(kCudaKernel, Level::Manual, kernels.empty() ? 0 : offset(kernels.front()), std::move(message),
                  kernel_remedy(recorder.options().target));
  return file;
}

void BeyondPython::add(const NativeFile& file) {
  has_cuda_sources |= file.needs_cuda;
  (file.speaks_of_cuda ? cuda_functions : host_functions).insert(file.functions.begin(), file.functions.end());
  for (const NativeFile::Export& one : file.exports) {
    const auto [entry, fresh] = exports.try_emplace(one.name, Bound{one});
    Bound& bound = entry->second;
    if (!fresh && !one.name.contains(".")) bound.place = bound.symbol = "";
    bound.portable |= one.portable;
    bound.in_cuda_file |= file.speaks_of_cuda;
  }
}

const std::string* BeyondPython::cuda_binding(std::string_view name) const {
  const auto found = exports.find(name);
  if (!has_cuda_sources || found == exports.end() || found->second.portable) return nullptr;
  const Bound& bound = found->second;
  return bound.in_cuda_file || cuda_functions.contains(bound.symbol) ? &bound.place : nullptr;
}

bool BeyondPython::binds_host_code(std::string_view name) const {
  const auto found = exports.find(name);
  return found != exports.end() && host_functions.contains(found->second.symbol) &&
         !cuda_functions.contains(found->second.symbol);
}

void excuse_optional_kernels(std::vector<Finding>& findings) {
  const auto has_call = [&](Level level) {
    return std::ranges::any_of(findings,
                               [&](const Finding& one) { return one.rule == kKernelCall.id && one.level == level; });
  };
  if (has_call(Level::Manual) || !has_call(Level::Advice)) return;
  for (Finding& finding : findings) {
    // A load() that nothing guards fails by itself.
    const bool built_apart = finding.rule == kCudaExtension.id && finding.message.starts_with("`CUDAExtension`");
    if (finding.rule == kCudaKernel.id || built_apart) finding.level = Level::Advice;
  }
}

}  // namespace offramp
