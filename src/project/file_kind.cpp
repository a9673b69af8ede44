#include "project/file_kind.h"

#include "source/lines.h"
#include "util/files.h"
#include "util/text.h"

namespace offramp {

FileKind kind_by_name(const std::filesystem::path& path) {
  const std::string name = lower(path.filename().native());
  const std::string extension = name.substr(std::min(name.rfind('.'), name.size()));
  // macOS puts a file's attributes into `._NAME` when it copies to another file system or an archive.
  if (name.starts_with("._")) return FileKind::Other;
  if (one_of(extension, {".py", ".pyw"})) return FileKind::Python;
  if (extension == ".ipynb") return FileKind::Notebook;
  if (one_of(extension, {".sh", ".bash", ".zsh", ".slurm", ".sbatch", ".pbs", ".env", ".envrc", ".deepspeed_env"})) {
    return FileKind::Shell;
  }
  if (one_of(extension, {".yaml", ".yml"})) return FileKind::Yaml;
  if (one_of(extension, {".cu", ".cuh", ".cpp", ".cc", ".cxx"})) return FileKind::Native;
  if (extension == ".json") return FileKind::Json;
  if (extension == ".toml") return FileKind::Toml;
  if (one_of(extension, {".txt", ".in"}) &&
      (name.contains("requirements") || lower(path.parent_path().filename().native()) == "requirements")) {
    return FileKind::Requirements;
  }
  if (name == "setup.cfg") return FileKind::SetupCfg;
  if (extension == ".mk" || one_of(name, {"makefile", "gnumakefile"})) return FileKind::Makefile;
  const bool names_a_container = one_of(name.substr(0, name.find_first_of(".-_")), {"dockerfile", "containerfile"});
  if (extension == ".dockerfile" || (names_a_container && !one_of(extension, {".md", ".dockerignore"}))) {
    return FileKind::Dockerfile;
  }
  return FileKind::Other;
}

FileKind kind_of_file(const std::filesystem::path& path) {
  if (const FileKind kind = kind_by_name(path); kind != FileKind::Other || path.has_extension()) return kind;
  constexpr size_t kLongestShebang = 256;
  const std::string start = with_line_feeds(read_file(path, kLongestShebang));
  const std::string_view line = split(without_bom(start), '\n').front();
  if (!line.starts_with("#!")) return FileKind::Other;
  for (const std::string_view word : split(trim(line.substr(2)), ' ')) {
    const std::string_view program = split(word, '/').back();
    if (program.starts_with("python") || program == "uv") return FileKind::Python;
    if (one_of(program, {"sh", "bash", "dash", "ksh", "zsh"})) return FileKind::Shell;
  }
  return FileKind::Other;
}

uintmax_t size_limit(FileKind kind) {
  return (kind == FileKind::Notebook ? 100 : kind == FileKind::Python || kind == FileKind::Native ? 16 : 1) * kMebibyte;
}

}  // namespace offramp
