// Several devices: HCCL's limits, and ranks that do not fit together.
#include <format>

#include "rehearsal/judge.h"
#include "util/text.h"

namespace offramp {
namespace {

const Rule kHcclLimit({
    .id = "rehearsal-hccl-limit",
    .title = "A collective that HCCL refuses",
    .reason = "HCCL has fewer reductions and dtypes than NCCL.",
    .example = "dist.all_reduce(flags, op=dist.ReduceOp.BOR)\n",
    .source = "torch-npu,gaudi-bridge",
});
const Rule kRanks({
    .id = "rehearsal-ranks",
    .title = "Ranks that disagree, or that wait for one that is gone",
    .reason = "On the chips the job would hang until its timeout, holding every device.",
    .example = "if dist.get_rank() == 0:\n    dist.all_reduce(total)\ndist.barrier()\n",
    .source = "offramp",
});
const Rule kCards({
    .id = "rehearsal-card",
    .title = "A card that is taken or absent",
    .reason = "Each rank needs a card of its own, and a Gaudi process holds its card whole.",
    .example = "dist.init_process_group('hccl')\ndist.all_reduce(torch.ones(1, device='npu:0'))\n",
    .source = "cann,gaudi-bridge",
});
const Rule kDataParallel({
    .id = "rehearsal-data-parallel",
    .title = "DataParallel over several cards",
    .reason = "Huawei lists it as unsupported on every chip, although torch_npu has code for it.",
    .example = "model = torch.nn.DataParallel(model.npu())\n",
    .source = "torch-npu",
});

}  // namespace

void judge_ranks(const Run& run, RunFindings& findings) {
  constexpr const char* kSameCalls =
      "make every rank reach the same collectives, in the same order and with equal sizes";
  apply_event_rules(
      run, findings,
      {{"collective-mismatch", kRanks, Level::Manual, "the ranks call different collectives: {detail}", kSameCalls},
       {"rank-lost", kRanks, Level::Manual, "another rank ended before it joined {subject}",
        "find why that rank ended; if it was meant to, make every rank reach the same collectives"},
       {"stall", kRanks, Level::Manual, "{detail}",
        "start every rank on this machine, and make them all reach the same collectives"},
       {"shared-card", kCards, Level::Review, "two ranks of one group use card {subject}",
        "give each rank its own card with set_device(local_rank)"},
       {"card-busy", kCards, Level::Manual, "card {subject} is held by another process",
        "give each process its own HLS_MODULE_ID, or simulate more cards with --devices"},
       {"card-absent", kCards, Level::Manual, "there is no card {subject}",
        "choose another card, or simulate more with --devices"},
       {"data-parallel", kDataParallel, Level::Review, "DataParallel spreads over several cards",
        "use DistributedDataParallel"}});

  for (const Event& call : run.all("collective")) {
    const auto parts = split(call.detail, ',');  // reduction, dtype, caller
    for (const std::string_view name : {std::string_view(call.subject), parts.at(0), parts.at(1)}) {
      const Row* limit = run.target.data("collectives").find(name);
      if (limit == nullptr || limit->lists("except", run.target.chip->key())) continue;
      if (name == parts[1] && parts[0].empty()) continue;
      // This torch's FSDP is newer than the release that the limit was read in.
      const bool in_fsdp = parts.back() == "fsdp";
      findings.add(kHcclLimit, in_fsdp ? Level::Review : Level::Manual, call,
                   std::format("HCCL on {} refuses {}{}{}", (*run.target.chip)["title"], call.subject,
                               name == call.subject ? "" : std::format(" with {}", name), times(call.count)),
                   std::string((*limit)["instead"]));
    }
  }
}

}  // namespace offramp
