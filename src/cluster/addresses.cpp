#include "cluster/addresses.h"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <netdb.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <format>
#include <memory>

#include "util/error.h"
#include "util/text.h"

namespace offramp {
namespace {

using AddressList = std::unique_ptr<addrinfo, void (*)(addrinfo*)>;

std::string address_text(const sockaddr* address) {
  char text[NI_MAXHOST] = "";
  getnameinfo(address, sizeof(sockaddr_in6), text, sizeof text, nullptr, 0, NI_NUMERICHOST);
  return text;
}

AddressList look_up(const std::string& host, const char* port) {
  const addrinfo hints = {.ai_socktype = SOCK_DGRAM};
  addrinfo* found = nullptr;
  if (const int code = getaddrinfo(host.c_str(), port, &hints, &found); code != 0) {
    throw Error(std::format("cannot find the address of {}: {}", host, gai_strerror(code)));
  }
  return {found, freeaddrinfo};
}

// Where a new socket stands after `attach`, which is bind or connect.
sockaddr_storage socket_place(const addrinfo& to, int type, int (*attach)(int, const sockaddr*, socklen_t)) {
  sockaddr_storage place{};
  socklen_t size = sizeof place;
  const int probe = socket(to.ai_family, type, 0);
  const bool placed = attach(probe, to.ai_addr, to.ai_addrlen) == 0 &&
                      getsockname(probe, reinterpret_cast<sockaddr*>(&place), &size) == 0;
  const int code = errno;
  close(probe);
  if (!placed) throw Error(std::format("cannot use the address {}: {}", address_text(to.ai_addr), std::strerror(code)));
  return place;
}

}  // namespace

std::string standard_address(std::string_view text) {
  const int family = text.contains(":") ? AF_INET6 : AF_INET;
  in6_addr bytes{};
  char standard[INET6_ADDRSTRLEN];
  if (text.contains('\0') || inet_pton(family, std::string(text).c_str(), &bytes) != 1) return "";
  return inet_ntop(family, &bytes, standard, sizeof standard);
}

bool is_host_name(std::string_view text) {
  const auto fits = [](unsigned char c) { return std::isalnum(c) != 0 || c == '.' || c == '-' || c == '_'; };
  return !standard_address(text).empty() || (!text.empty() && text.front() != '-' && std::ranges::all_of(text, fits));
}

std::string own_host_name() {
  char name[256] = "";
  gethostname(name, sizeof name - 1);
  return name;
}

std::set<std::string> own_names() {
  const std::string host = lower(own_host_name());
  std::set<std::string> names = {"localhost", host, host.substr(0, host.find('.'))};
  ifaddrs* cards = nullptr;
  if (getifaddrs(&cards) != 0) return names;
  for (const ifaddrs* card = cards; card != nullptr; card = card->ifa_next) {
    const sockaddr* address = card->ifa_addr;
    if (address == nullptr || (address->sa_family != AF_INET && address->sa_family != AF_INET6)) continue;
    names.insert(address_text(address));
  }
  freeifaddrs(cards);
  return names;
}

std::string resolved_address(const std::string& host) { return address_text(look_up(host, nullptr)->ai_addr); }

// Connecting a datagram socket only looks up the route.
std::string own_address_towards(const std::string& address) {
  const sockaddr_storage own = socket_place(*look_up(address, "9"), SOCK_DGRAM, connect);
  return address_text(reinterpret_cast<const sockaddr*>(&own));
}

int free_port() {
  const sockaddr_storage own = socket_place(*look_up(kLoopback, "0"), SOCK_STREAM, bind);
  return ntohs(reinterpret_cast<const sockaddr_in*>(&own)->sin_port);
}

}  // namespace offramp
