#include "targets/environment.h"

#include <gtest/gtest.h>

namespace offramp {
namespace {

VariableVerdict judged(const char* to, std::string_view name, std::optional<std::string_view> value) {
  return judge_variable(name, value, Target::choose({.to = to}));
}

}  // namespace

TEST(Environment, RenamesOnlyWhenTheValueCarriesOver) {
  EXPECT_EQ(judged("ascend", "CUDA_VISIBLE_DEVICES", "0,2").name, "ASCEND_RT_VISIBLE_DEVICES");
  EXPECT_EQ(judged("ascend", "CUDA_VISIBLE_DEVICES", std::nullopt).name, "ASCEND_RT_VISIBLE_DEVICES");
  EXPECT_EQ(judged("ascend", "CUDA_VISIBLE_DEVICES", "2,0").level, Level::Manual);
  EXPECT_EQ(judged("gaudi", "CUDA_VISIBLE_DEVICES", "2,0").name, "HABANA_VISIBLE_MODULES");
  EXPECT_EQ(judged("gaudi", "CUDA_VISIBLE_DEVICES", "").level, Level::Review);
  EXPECT_EQ(judged("ascend", "NCCL_IB_TIMEOUT", "20").name, "HCCL_RDMA_TIMEOUT");
  EXPECT_EQ(judged("ascend", "NCCL_IB_TIMEOUT", "22").level, Level::Review);
  EXPECT_EQ(judged("ascend", "NCCL_BUFFSIZE", "4194304").action, VariableVerdict::Action::Report);
}

TEST(Environment, ChecksAllocatorOptions) {
  const auto renamed = [](const char* value) {
    return !judged("ascend", "PYTORCH_CUDA_ALLOC_CONF", value).name.empty();
  };
  EXPECT_TRUE(renamed("expandable_segments:True"));
  EXPECT_TRUE(renamed("max_split_size_mb:128,garbage_collection_threshold:0.6"));
  EXPECT_FALSE(renamed("backend:cudaMallocAsync"));
  EXPECT_FALSE(renamed("expandable_segments:True,max_split_size_mb:128"));
}

TEST(Environment, KnowsFamiliesAndLeavesTheRest) {
  EXPECT_EQ(judged("gaudi", "NCCL_P2P_DISABLE", "1").level, Level::Advice);
  EXPECT_TRUE(judged("ascend", "CUDA_ID", "1").guessed);
  EXPECT_EQ(judged("ascend", "USE_CUDA", "1").action, VariableVerdict::Action::Keep);
  EXPECT_EQ(judged("portable", "PATH", "/bin").action, VariableVerdict::Action::Keep);
}

TEST(Environment, PortableNeverRenames) {
  const VariableVerdict verdict = judged("portable", "CUDA_VISIBLE_DEVICES", "0");
  EXPECT_EQ(verdict.action, VariableVerdict::Action::Report);
  EXPECT_EQ(verdict.companions, (std::vector<std::string>{"ASCEND_RT_VISIBLE_DEVICES", "HABANA_VISIBLE_MODULES"}));
}

}  // namespace offramp
