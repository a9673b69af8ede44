#include "cluster/engine_place.h"

#include <gtest/gtest.h>

namespace offramp {

TEST(EnginePlace, FirstHostOfASlurmList) {
  EXPECT_EQ(first_slurm_host("npu[07-09,12],login"), "npu07");
  EXPECT_EQ(first_slurm_host("a-1,b[2-3]"), "a-1");
  EXPECT_EQ(first_slurm_host("rack[1,3]-n[4-5]"), "rack1-n4");
  EXPECT_EQ(first_slurm_host(""), "");
}

TEST(EnginePlace, TasksOfOneMachine) {
  EXPECT_EQ(slurm_task_count("8(x2),4", 1), 8);
  EXPECT_EQ(slurm_task_count("8(x2),4", 2), 4);
  EXPECT_EQ(slurm_task_count("8(x2),4", 3), 0);
  EXPECT_EQ(slurm_task_count("", 0), 0);
}

}  // namespace offramp
