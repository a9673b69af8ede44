#include "pack/secrets.h"

#include <algorithm>
#include <cctype>

#include "targets/table.h"
#include "util/text.h"

namespace offramp {
namespace {

constexpr size_t kLongestValue = 400;
constexpr size_t kMostKnownSecrets = 1000;

bool is_letter_or_digit(char c) { return std::isalnum(static_cast<unsigned char>(c)) != 0; }

// `hfToken2` and `HF-TOKEN` give hf and token.
std::vector<std::string> name_words(std::string_view name) {
  std::vector<std::string> words(1);
  for (size_t i = 0; i < name.size(); ++i) {
    const auto c = static_cast<unsigned char>(name[i]);
    const bool hump = i > 0 && std::isupper(c) != 0 && std::islower(static_cast<unsigned char>(name[i - 1])) != 0;
    if ((std::isalpha(c) == 0 || hump) && !words.back().empty()) words.emplace_back();
    if (std::isalpha(c) != 0) words.back() += static_cast<char>(std::tolower(c));
  }
  if (words.back().empty()) words.pop_back();
  return words;
}

const std::vector<std::string_view>& secret_words(std::string_view kind) {
  static const auto lists = [] {
    std::map<std::string_view, std::vector<std::string_view>> all;
    for (const Row& row : table("pack/secrets").rows()) all[row.key()] = row.list("texts");
    return all;
  }();
  return lists.at(kind);
}

template <class Test>
bool any_secret_word(std::string_view kind, Test test) {
  return std::any_of(secret_words(kind).begin(), secret_words(kind).end(), test);
}

// A service's prefix, or a long run of letters and digits in no order.
bool looks_like_token(std::string_view word) {
  const auto digits = std::ranges::count_if(word, [](char c) { return c >= '0' && c <= '9'; });
  const bool mixed = digits > 0 || word != lower(word);
  if (word.size() >= 12 && any_secret_word("prefix", [&](std::string_view p) { return word.starts_with(p); })) {
    return mixed || word.size() >= 20;
  }
  size_t run = 0, longest = 0;
  for (const char c : word) longest = std::max(longest, run = is_letter_or_digit(c) ? run + 1 : 0);
  return longest >= 24 && digits >= 2 && !is_digits(word);
}

// A URL keeps its scheme and host, and its path unless that is a hook's.
std::string without_url_credentials(std::string text) {
  for (size_t at = text.find("://"); at != text.npos; at = text.find("://", at + 3)) {
    const size_t start = at + 3, end = std::min(text.find_first_of(" \t\n", start), text.size());
    std::string rest = text.substr(start, end - start);
    if (const size_t user = rest.rfind('@'); user != rest.npos) rest = std::string(kRedacted) + rest.substr(user);
    const size_t cut = rest.find_first_of(rest.contains("hook") ? "/?#;" : "?#;");
    if (cut != rest.npos) rest = rest.substr(0, cut + 1) + std::string(kRedacted);
    text.replace(start, end - start, rest);
  }
  return text;
}

// Whatever follows `password=`, `"token": ` or `Bearer ` goes, to the end of the text.
std::string without_embedded_secrets(const std::string& text) {
  std::string kept;
  for (size_t at = 0; at < text.size();) {
    size_t end = at;
    while (end < text.size() && (is_letter_or_digit(text[end]) || text[end] == '_' || text[end] == '-')) ++end;
    const std::string_view word = std::string_view(text).substr(at, end - at);
    kept += looks_like_token(word) ? kRedacted : word;
    if (end == text.size()) break;
    const size_t next = text.find_first_not_of("\"' =:,", end);
    if (!word.empty() && next != text.npos && next > end) {
      const std::string value = text.substr(next, text.find_first_of(" ,]}", next) - next);
      if (is_secret(word, value) || word == "Basic")
        return kept + text.substr(end, next - end) + std::string(kRedacted);
    }
    kept += text[end];
    at = end + 1;
  }
  return kept;
}

// A layer's name, as in attention.key.training, says nothing of its settings.
bool is_secret_setting(std::string_view key, std::string_view value) {
  return is_secret(key.starts_with("model") ? split(key, '.').back() : key, value);
}

std::string cleaned_value(const std::string& text) {
  if (text.size() > kLongestValue || text.contains("-----BEGIN")) return std::string(kRedacted);
  // user:password@host, with no scheme.
  const size_t at = text.rfind('@');
  if (at != text.npos && text.find(':') < at && !text.contains("://")) {
    return std::string(kRedacted) + without_embedded_secrets(text.substr(at));
  }
  return without_embedded_secrets(without_url_credentials(text));
}

}  // namespace

bool is_secret(std::string_view name, std::string_view value) {
  if (value.size() <= 5 && one_of(lower(value), {"", "none", "null", "true", "false"})) return false;
  const std::vector<std::string> words = name_words(name);
  const bool plain_number = number_in(value) && (value.size() < 9 || !is_digits(value));
  for (size_t i = 0; i < words.size(); ++i) {
    const std::string& word = words[i];
    if (any_secret_word("always", [&](std::string_view part) { return word.contains(part); })) return true;
    if (i + 1 == words.size() && any_secret_word("last", [&](std::string_view last) { return word == last; })) {
      return word != "pwd" || !value.starts_with('/');
    }
    const bool ordinary = i > 0 && any_secret_word("ordinary", [&](std::string_view w) { return words[i - 1] == w; });
    if (!plain_number && !ordinary &&
        any_secret_word("text", [&](std::string_view end) { return word.ends_with(end); })) {
      return true;
    }
  }
  return false;
}

void Secrets::learn(const Facts& settings) {
  for (const auto& [key, value] : settings) {
    if (value.size() >= 4 && known_.size() < kMostKnownSecrets && is_secret_setting(key, value)) known_.insert(value);
  }
}

std::string Secrets::without_known(std::string text) const {
  for (const std::string& secret : known_) {
    // A short one may be an ordinary word or number too.
    if (secret.size() >= 8 ? text.contains(secret) : text == secret && !number_in(text)) {
      text = replace_all(text, secret, kRedacted);
    }
  }
  return text;
}

Facts Secrets::removed_from(const Facts& settings) const {
  Facts kept;
  for (const auto& [key, value] : settings) {
    const std::string safe_key = key.starts_with("model") ? key : without_url_credentials(without_known(key));
    kept[safe_key] = is_secret_setting(key, value) ? std::string(kRedacted) : cleaned_value(without_known(value));
  }
  return kept;
}

Facts kept_variables(const Facts& variables) {
  const Table& known = table("pack/variables");
  Facts kept;
  std::vector<std::string_view> others;
  for (const auto& [name, value] : variables) {
    if (known.find(name) != nullptr) {
      kept[name] = cleaned_value(value);
    } else if (!name.starts_with("OFFRAMP_") && !looks_like_token(name)) {
      others.push_back(name);
    }
  }
  kept["others"] = join(others, " ");
  return kept;
}

}  // namespace offramp
