// Each field of a rank table by itself: whether it is there, and of the right kind.

#include <algorithm>
#include <format>

#include "cluster/addresses.h"
#include "cluster/table_faults.h"
#include "util/text.h"

namespace offramp {
namespace {

using Kind = JsonNode::Kind;

void check_object(TableFaults& faults, const JsonNode& object, const std::string& prefix);

void check_comments(TableFaults& faults) {
  const std::string_view text = faults.table.text;
  bool in_string = false;
  for (size_t at = 0; at < text.size(); ++at) {
    if (in_string && text[at] == '\\') {
      ++at;
    } else if (text[at] == '"') {
      in_string = !in_string;
    } else if (!in_string && text[at] == '/') {
      faults.add_at(at, "the table has a comment, which JSON does not allow", "remove the comment");
      const bool is_block = text.substr(at).starts_with("/*");
      at = std::min(is_block ? text.find("*/", at + 2) + 1 : text.find_first_of("\r\n", at), text.size());
    }
  }
}

void check_list(TableFaults& faults, const JsonNode& list, const Row& rule) {
  if (list.kind != Kind::List) return faults.add(list, "is not a list", "write it as [{...}]");
  if (list.children.empty()) return faults.add(list, "is empty", "list at least one");
  for (const JsonNode& item : list.children) {
    if (item.kind == Kind::Object) {
      check_object(faults, item, std::string(rule.key()) + ".");
    } else {
      faults.add(item, "is not an object", "write it as {...}");
    }
  }
}

// `amount` is the field's value, or its length.
bool check_range(TableFaults& faults, const JsonNode& field, const Row& rule, int64_t amount, std::string_view unit) {
  const auto ends = rule.list("range");
  if (ends.empty() || (amount >= whole_number(ends[0]) && amount <= whole_number(ends[1]))) return true;
  faults.add(field, std::format("is {}{}, outside {} to {}", amount, unit, ends[0], ends[1]), "keep it in that range");
  return false;
}

void check_number(TableFaults& faults, const JsonNode& field, const Row& rule) {
  constexpr int kFirstUserPort = 1024;
  if (!is_digits(field.text) || field.text.size() > 10) {
    return faults.add(field, std::format("is \"{:.80}\", not a whole number from 0 up", field.text), "write digits");
  }
  const int64_t value = std::stoll(field.text);
  if (check_range(faults, field, rule, value, "") && field.key.ends_with("_port") && value < kFirstUserPort) {
    faults.add(field, std::format("is {}, a port that the system reserves", value),
               std::format("choose one from {} up", kFirstUserPort), Level::Review);
  }
}

void check_scalar(TableFaults& faults, const JsonNode& field, const Row& rule) {
  const std::string_view kind = rule["kind"];
  if (field.kind != Kind::String) {
    const bool is_number = field.kind == Kind::Literal && !one_of(field.text, {"null", "true", "false"});
    faults.add(field, is_number ? "is a number, and must be a string" : "must be a string",
               is_number ? std::format("write \"{:.80}\"", field.text) : "write its value in double quotes");
    if (!is_number) return;
  }
  if (kind == "number") {
    check_number(faults, field, rule);
  } else if (kind == "name" && field.text.empty()) {
    faults.add(field, "is empty", "give it a name");
  } else if (kind == "name") {
    check_range(faults, field, rule, static_cast<int64_t>(field.text.size()), " characters long");
  } else if (kind != "text" && (standard_address(field.text).empty() || (kind == "ipv4" && field.text.contains(":")))) {
    faults.add(field, std::format("is \"{:.80}\", not an IPv4{} address", field.text, kind == "ip" ? " or IPv6" : ""),
               field.key == "host_ip" ? "write the server's address" : "copy the address from /etc/hccn.conf");
  }
}

void check_member(TableFaults& faults, const JsonNode& member, const Row* rule) {
  const std::string_view layout = faults.table.layout();
  if (rule == nullptr) {
    return faults.add(member, "is not a field of a rank table", "check its spelling, or remove it", Level::Review);
  }
  if ((*rule)[layout].empty()) {
    const bool is_newer = layout == "1.0" && !(*rule)["1.2"].empty();
    return faults.add(member, is_newer ? "needs version 1.2" : "is not part of this layout",
                      is_newer ? "set version to \"1.2\", or remove the field" : "remove it",
                      is_newer ? Level::Manual : Level::Review);
  }
  if (!(*rule)["chips"].empty() && !rule->lists("chips", faults.limits.facts.key())) {
    faults.add(member, std::format("is not documented for {}", faults.limits.title),
               "remove it, or name the right chip with --chip", Level::Review);
  }
  (*rule)["kind"] == "list" ? check_list(faults, member, *rule) : check_scalar(faults, member, *rule);
}

void check_object(TableFaults& faults, const JsonNode& object, const std::string& prefix) {
  static const Table& fields = table("ascend/rank-table");
  std::set<std::string_view> names;
  for (const JsonNode& member : object.children) {
    if (names.insert(member.key).second) {
      check_member(faults, member, member.key.contains(".") ? nullptr : fields.find(prefix + member.key));
    } else {
      faults.add(member, "is given twice", "keep one");
    }
  }
  const std::string_view layout = faults.table.layout();
  for (const Row& rule : fields.rows()) {
    if (!rule.key().starts_with(prefix)) continue;
    const std::string_view name = rule.key().substr(prefix.size());
    if (!name.contains(".") && !names.contains(name) && rule[layout] == "required") {
      faults.add(object, std::format("has no {}", name), std::format("add \"{}\"", name));
    }
  }
}

void check_header(TableFaults& faults) {
  const JsonNode& root = faults.table.root;
  const JsonNode *status = root.find("status"), *version = root.find("version");
  const std::string_view layout = faults.table.layout();
  if (status != nullptr && status->kind == Kind::String && status->text != "completed") {
    faults.add(*status, std::format("is \"{:.80}\", so the table cannot be used", status->text),
               "set it to \"completed\" once every server is listed");
  }
  const JsonNode& mark = layout == "groups" ? *root.find("group_list") : version != nullptr ? *version : root;
  if (&mark == version && !one_of(version->text, {"1.0", "1.2"})) {
    faults.add(mark, std::format("is \"{:.80}\", not 1.0 or 1.2", mark.text),
               "write \"1.0\", or \"1.2\" for super pods");
  } else if (!faults.limits.facts.lists("tables", layout)) {
    faults.add(
        mark, std::format("gives a layout that {} does not read", faults.limits.title),
        std::format("write version {}, or name the right chip with --chip", faults.limits.facts.list("tables")[0]));
  } else if (layout == "groups") {
    faults.add(mark, "is the old layout, which Huawei discourages", "write a new table with `offramp ranktable new`",
               Level::Review);
  }
}

}  // namespace

void check_table_fields(TableFaults& faults) {
  check_comments(faults);
  check_header(faults);
  check_object(faults, faults.table.root, "");
}

}  // namespace offramp
