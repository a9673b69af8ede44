#include "targets/collectives.h"

#include "util/text.h"

namespace offramp {

std::string_view collective_limit_name(std::string_view api) {
  constexpr std::string_view kReductions = "torch.distributed.ReduceOp.";
  if (api.starts_with(kReductions)) return api.substr(kReductions.size());
  if (one_of(api, {"torch.distributed.recv", "torch.distributed.irecv"})) return "recv_any_source";
  return api == "torch.distributed.all_gather_coalesced" ? "allgather_coalesced" : "";
}

const Row* refused_collective(const Target& vendor, std::string_view name) {
  const Row* row = vendor.data("collectives").find(name);
  return row != nullptr && !row->lists("except", vendor.chip->key()) ? row : nullptr;
}

std::string describe_refusal(const Row& row) {
  if (row.key() == "recv_any_source") return "is refused by HCCL without a source rank";
  return row.key().starts_with("float") ? "is refused by HCCL for " + std::string(row.key()) : "is refused by HCCL";
}

}  // namespace offramp
