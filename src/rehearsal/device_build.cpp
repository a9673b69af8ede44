#include "rehearsal/device_build.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <cstdlib>
#include <format>
#include <print>

#include "targets/target.h"
#include "util/embedded.h"
#include "util/error.h"
#include "util/files.h"
#include "util/shell.h"
#include "util/text.h"
#include "wrap/process.h"

namespace offramp {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kDeviceSources = "src/device/";

std::string digest(std::string_view bytes) { return std::format("{:016x}", std::hash<std::string_view>()(bytes)); }

// The library ends with the digest of what comes before, which the loader ignores.
bool is_whole(const fs::path& library) {
  if (!fs::is_regular_file(library) || access(library.c_str(), R_OK) != 0) return false;
  const std::string bytes = read_file(library);
  const size_t size = bytes.size() - std::min(bytes.size(), digest("").size());
  return size > 0 && bytes.ends_with(digest(std::string_view(bytes).substr(0, size)));
}

std::string torch_release(const std::string& version_file) {
  for (const std::string_view line : split(version_file, '\n')) {
    if (!line.starts_with("__version__")) continue;
    const std::string_view quoted = line.substr(line.find_first_of("'\"") + 1);
    const auto parts = split(quoted, '.');
    if (parts.size() > 2) return std::format("{}.{}", parts[0], parts[1]);
  }
  throw Error("cannot tell which release of torch is installed");
}

// Held until this process ends.
bool lock_folder(const fs::path& folder) {
  std::error_code failed;
  fs::create_directories(folder, failed);
  const int file = open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  return file >= 0 && access(folder.c_str(), W_OK) == 0 && (flock(file, LOCK_EX) == 0 || errno != EINTR);
}

std::string compile_device(const fs::path& torch, const fs::path& scratch, std::vector<std::string> command) {
  // One unit, so that torch's headers are read once.
  std::string unit;
  make_folder(scratch / kDeviceSources);
  for (const EmbeddedFile& file : embedded_files()) {
    if (!file.path.starts_with(kDeviceSources)) continue;
    write_file(scratch / file.path, file.contents);
    if (file.path.ends_with(".cpp")) unit += std::format("#include \"{}\"\n", file.path);
  }
  write_file(scratch / "device.cpp", unit);
  const std::string compiler = command.front();
  command.insert(command.end(), {"-std=c++20",
                                 "-O2",
                                 "-DNDEBUG",
                                 "-w",
                                 "-shared",
                                 "-fPIC",
                                 "-fvisibility=hidden",
                                 "-I",
                                 scratch / "src",
                                 "-I",
                                 torch / "include",
                                 "-I",
                                 torch / "include/torch/csrc/api/include",
                                 scratch / "device.cpp",
                                 "-o",
                                 scratch / "device.so",
                                 "-L",
                                 torch / "lib",
                                 "-lc10",
                                 "-ltorch_cpu",
                                 "-Xlinker",
                                 "-rpath",
                                 "-Xlinker",
                                 torch / "lib"});
  // conda keeps the libraries and headers under its prefix, and links to the libraries from the package.
  const fs::path prefix = fs::weakly_canonical(torch / "lib/libc10.so").parent_path().parent_path();
  command.insert(command.end(),
                 {"-idirafter", prefix / "include", "-idirafter", prefix / "include/torch/csrc/api/include"});
  const fs::path log = scratch / "log";
  command.insert(command.begin(), {"/bin/sh", "-c", R"(exec "$@" >"$0" 2>&1)", log});
  if (const int status = run_command(command); status != 0) {
    const std::string output = read_file(log);
    const auto lines = split(output, '\n');
    const auto cause = std::ranges::find_if(lines, [](auto line) { return line.contains("error"); });
    if (status > 128) throw Error("the build of the simulated device was stopped");
    throw Error(std::format("the compiler {} could not build the simulated device, which needs C++20: {}", compiler,
                            cause != lines.end() ? *cause
                            : output.empty()     ? "it gave no reason"
                                                 : lines.front()));
  }
  const std::string library = read_file(scratch / "device.so");
  return library + digest(library);
}

}  // namespace

std::vector<std::string> find_compiler() {
  if (const std::string chosen = from_environment("CXX"); !trim(chosen).empty()) {
    const auto words = split(trim(chosen), ' ');
    if (find_program(words.front()).empty()) {
      throw Error(std::format("the C++ compiler that CXX names is missing: {}", chosen));
    }
    return {words.begin(), words.end()};
  }
  for (const char* name : {"c++", "g++", "clang++"}) {
    if (!find_program(name).empty()) return {name};
  }
  throw Error("no C++ compiler was found to build the simulated device; install g++, or name one in CXX");
}

fs::path device_library(const fs::path& torch, const fs::path& session) {
  std::string identity = read_file(torch / "version.py");
  const std::string release = torch_release(identity);
  if (TorchVersion::parse(release) < kOldestTorch) {
    throw Error(std::format("a rehearsal needs torch {} or later, and this is {}; --torch still chooses the target's",
                            kOldestTorch.text(), release));
  }
  identity += fs::canonical(torch);
  for (const EmbeddedFile& file : embedded_files()) {
    if (file.path.starts_with(kDeviceSources)) identity += file.contents;
  }
  const std::string name = std::format("device-{}-{}.so", release, digest(identity));
  const fs::path cache = cache_folder(), fallback = session / "offramp-build";
  if (is_whole(cache / name)) return cache / name;
  const bool cached = lock_folder(cache);
  if (!cached) lock_folder(fallback);
  for (const fs::path& folder : {cache, fallback}) {
    if (is_whole(folder / name)) return folder / name;
  }

  const std::vector<std::string> compiler = find_compiler();
  std::print(stderr, "offramp: building the simulated device for torch {}, which takes about 15 s, {}\n", release,
             cached ? "once" : "each time while the cache cannot be written");
  const std::string library = compile_device(torch, fallback / "scratch", compiler);
  try {
    write_file((cached ? cache : fallback) / name, library);
    return (cached ? cache : fallback) / name;
  } catch (const Error&) {
    write_file(fallback / name, library);
    return fallback / name;
  }
}

}  // namespace offramp
