#include "util/embedded.h"

#include <stdexcept>
#include <string>

namespace offramp {

std::string_view embedded(std::string_view path) {
  for (const EmbeddedFile& file : embedded_files()) {
    if (file.path == path) return file.contents;
  }
  throw std::logic_error("no embedded file " + std::string(path));
}

}  // namespace offramp
