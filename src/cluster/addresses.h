// Addresses and ports of this machine. Nothing here sends a packet to another.
#pragma once

#include <set>
#include <string>
#include <string_view>

namespace offramp {

inline constexpr const char* kLoopback = "127.0.0.1";

// An IPv4 or IPv6 address in its one standard spelling; empty for any other text.
std::string standard_address(std::string_view text);

// Whether an engine can take the text as a host, and for nothing else.
bool is_host_name(std::string_view text);

std::string own_host_name();

// This machine's addresses and names, in lower case.
std::set<std::string> own_names();

// The address of a host, from the resolver if it is a name. Throws Error.
std::string resolved_address(const std::string& host);

// The address that this machine would use to reach another. Throws Error.
std::string own_address_towards(const std::string& address);

// A port that nothing listens on. Throws Error.
int free_port();

}  // namespace offramp
