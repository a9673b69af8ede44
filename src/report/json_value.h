// What the formats that are built from JSON share. It includes a heavy header, so use it in those alone.
#pragma once

#include <nlohmann/json.hpp>

#include "report/finding.h"

namespace offramp {

using Json = nlohmann::ordered_json;

// The counts by level, then the report's own entries.
Json summary_json(const Report& report);

// Plain ASCII, so that it is harmless on a terminal. Bytes that are not UTF-8 become U+FFFD.
std::string dump_json(const Json& value, int indent = 2);

// head.html, then the embedded `page` with `data` in place of @DATA@.
std::string fill_page(std::string_view page, const Json& data);

}  // namespace offramp
