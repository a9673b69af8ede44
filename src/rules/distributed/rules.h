#pragma once

#include "report/rule.h"

namespace offramp::ddp {

extern const Rule kConvert, kChoice, kBlocked, kAlready, kLoss, kMetric, kBatchNorm, kSeeds, kOutput;

}  // namespace offramp::ddp
