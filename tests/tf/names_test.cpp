#include <gtest/gtest.h>

#include "tf/allocators.h"
#include "tf/kernels.h"
#include "tf/xla.h"

namespace mlog {
namespace {

TEST(ShortKernelName, DropsThePlumbingAtAnyDepth) {
  EXPECT_EQ(short_kernel_name("StatefulPartitionedCall_1/model/while/body/_17/PartitionedCall/Relu"),
            "model/while/body/Relu");
  EXPECT_EQ(short_kernel_name("StatefulPartitionedCall"), "StatefulPartitionedCall");
  EXPECT_EQ(short_kernel_name("layers/0/MatMul"), "layers/0/MatMul");
  EXPECT_EQ(short_kernel_name("jit(step)/jit(main)/attn/dot_general[precision=a/b]"), "attn/dot_general");
}

TEST(ShortAllocatorName, LeadsBackToTheLoggedOne) {
  for (const std::string_view name : {kCpuBfcAllocator, std::string_view("GPU_0_bfc")}) {
    EXPECT_EQ(logged_allocator_name(short_allocator_name(name)), name);
  }
  EXPECT_EQ(short_allocator_name(kCpuBfcAllocator), "CPU_bfc");
}

TEST(KernelRole, TellsAWeightFromASlotByWhoReadsIt) {
  EXPECT_EQ(kernel_role("StatefulPartitionedCall/model/dense/Cast/ReadVariableOp").variable, VariableKind::kWeight);
  EXPECT_EQ(kernel_role("MatMul_1/ReadVariableOp").variable, VariableKind::kWeight);
  EXPECT_EQ(kernel_role("StatefulPartitionedCall/adam/Sub_3/ReadVariableOp").variable, VariableKind::kSlot);
  EXPECT_EQ(kernel_role("w/Momentum/Initializer/zeros").variable, VariableKind::kSlot);
  EXPECT_EQ(kernel_role("sub_2/ReadVariableOp").variable, VariableKind::kUnclear);
  EXPECT_EQ(kernel_role("model/madam/MatMul").variable, VariableKind::kNone);
  EXPECT_FALSE(kernel_role("model/madam/MatMul").update);
}

TEST(XlaFlags, GoToOurFolderUnlessTheUserHasOne) {
  EXPECT_EQ(xla_dump_setting("--xla_gpu_autotune_level=0", "/t m").value().added_flags,
            "--xla_dump_to='/t m' --xla_dump_hlo_as_proto");
  const XlaDumpSetting users = xla_dump_setting("--xla_dump_to=a --xla_dump_to=\"b c\"", "/tmp").value();
  EXPECT_TRUE(users.is_users_folder);
  EXPECT_EQ(users.folder, "b c");
  EXPECT_EQ(users.added_flags, "--xla_dump_hlo_as_proto --xla_dump_hlo_as_text");
  EXPECT_EQ(xla_dump_setting("--xla_dump_to=a --xla_dump_hlo_as_html", "/tmp").value().added_flags,
            "--xla_dump_hlo_as_proto");
}

TEST(XlaFlags, AreLeftAloneWhereThereIsNoRoom) {
  for (const char* flags : {"flags.txt", "--xla_dump_to=-", "--xla_dump_hlo_as_text"}) {
    EXPECT_FALSE(xla_dump_setting(flags, "/tmp")) << flags;
  }
  EXPECT_FALSE(xla_dump_setting("", "/tmp/o'clock"));
}

TEST(XlaModule, IsNamedAfterItsFunction) {
  EXPECT_EQ(function_of_module("a_inference_step_2__fast_42__.651"), "__inference_step_2__fast_42");
  EXPECT_EQ(function_of_module("a_inference_step_42__XlaMustCompile_true_config_proto_1.9"), "__inference_step_42");
  EXPECT_EQ(function_of_module("jit_train_step"), "jit_train_step");
  EXPECT_EQ(function_of_module("cluster_3"), "");
}

}  // namespace
}  // namespace mlog
