#include "rules/distributed/rules.h"

namespace offramp::ddp {

const Rule kConvert({
    .id = "ddp",
    .title = "An edit of `--distributed`",
    .reason = "Each rank takes a slice of the batch that one process would have drawn, and DistributedDataParallel "
              "adds up the gradients. The batch size and the learning rate stay as they were.",
    .source = "offramp",
});
const Rule kChoice({
    .id = "ddp-choice",
    .title = "`--distributed` needs to be told the script or the model",
    .reason = "Where several scripts train, or an optimizer's model cannot be traced, the port asks for `--main` or "
              "`--model` and converts nothing.",
    .source = "offramp",
});
const Rule kBlocked({
    .id = "ddp-blocked",
    .title = "Something keeps `--distributed` from converting a script",
    .reason = "Several ranks would train otherwise than one process does, or would hang. No file gets any edit of the "
              "conversion; the port to one device is still made.",
    .source = "offramp",
});
const Rule kAlready({
    .id = "ddp-already",
    .title = "The script is distributed already",
    .reason = "It starts a process group, or uses a library that does, so `--distributed` leaves it so.",
    .source = "offramp",
});
const Rule kLoss({
    .id = "ddp-loss",
    .title = "A loss is taken for a mean over the samples",
    .reason = "The ranks' losses are weighted by their numbers of samples. That is exact for a plain mean. With class "
              "weights, ignored targets or a mask, each rank divides by its own total, as in any use of "
              "DistributedDataParallel.",
    .source = "pytorch",
});
const Rule kMetric({
    .id = "ddp-metric",
    .title = "A figure of training covers one rank's samples",
    .reason = "Sums and means over the batch are made whole. This figure is not known to be either, or belongs with "
              "one that is not.",
    .source = "offramp",
});
const Rule kBatchNorm({
    .id = "ddp-batch-norm",
    .title = "BatchNorm sees one rank's slice of the batch",
    .reason = "Its statistics come from fewer samples, so the weights differ from those of one process. Every rank "
              "evaluates with rank 0's running statistics.",
    .source = "pytorch",
});
const Rule kSeeds({
    .id = "ddp-seed",
    .title = "Each rank draws its own random numbers while it trains",
    .reason = "Outside the training loop the ranks share one random state, so that they split the data alike. Inside "
              "it each has its own, so that they do not repeat each other's dropout and noise.",
    .source = "offramp",
});
const Rule kOutput({
    .id = "ddp-output",
    .title = "Every rank starts its own log",
    .reason = "An experiment tracker or a log file then holds each figure once per rank.",
    .source = "offramp",
});

}  // namespace offramp::ddp
