#include "rules/tensorflow/arguments.h"

#include <format>

namespace offramp {

void set_argument(Fix& fix, Node call, Node given, std::string_view keyword, std::string_view value) {
  if (given) return fix.replace(given, std::string(value));
  fix.append_argument(call, std::format("{}={}", keyword, value));
}

void pass_argument_through(Fix& fix, Node call, Node given, std::string_view keyword, std::string_view function) {
  if (given) return fix.pass_through(given, function);
  fix.append_argument(call, std::format("{}={}()", keyword, function));
}

}  // namespace offramp
