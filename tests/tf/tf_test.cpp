#include <gtest/gtest.h>

#include "tf/allocators.h"
#include "tf/bfc.h"
#include "tf/dtype.h"
#include "tf/kernels.h"

namespace mlog {
namespace {

TEST(Allocators, AreKnownByTheirNames) {
  EXPECT_TRUE(allocator_traits("mklcpu").on_cpu);
  EXPECT_FALSE(allocator_traits("GPU_0_bfc").on_cpu);
  EXPECT_TRUE(allocator_traits("gpu_host_bfc").pinned_host_memory);
  EXPECT_FALSE(allocator_traits("GPU_0_bfc").pinned_host_memory);
  EXPECT_TRUE(is_known_allocator_name("gpu_async_0"));
  EXPECT_FALSE(is_known_allocator_name("x:0->loss:0"));
}

TEST(Allocators, PlaceholdersAndSlicesHoldNoMemory) {
  EXPECT_TRUE(allocator_traits("GPU_0_bfc").holds_memory);
  EXPECT_FALSE(allocator_traits("xla_compilation").holds_memory);
  EXPECT_FALSE(allocator_traits("scoped_allocator_1_field_0").holds_memory);
}

TEST(Kernels, AreKnownByTheirNames) {
  EXPECT_TRUE(kernel_traits("args_0").dataset_argument);
  EXPECT_FALSE(kernel_traits("args_parser").dataset_argument);
  EXPECT_TRUE(kernel_traits("gradient_tape/dense/MatMul").gradient);
  EXPECT_TRUE(kernel_traits("dense/Identity_1").pass_through);
  EXPECT_FALSE(kernel_traits("Identity/MatMul").pass_through);
}

TEST(Kernels, HaveScopes) {
  EXPECT_EQ(scope_of("model/dense/MatMul", 2), "model/dense");
  EXPECT_EQ(scope_of("MatMul", 2), "MatMul");
  EXPECT_EQ(without_function_calls("StatefulPartitionedCall/dense/MatMul"), "dense/MatMul");
  EXPECT_EQ(without_function_calls("dense/PartitionedCall"), "dense/PartitionedCall");
  EXPECT_EQ(without_numbering("scope_12/v"), without_numbering("scope/v"));
  EXPECT_EQ(without_numbering("gradients_2/mul_2_grad/Mul"), without_numbering("gradients/mul_grad/Mul"));
  EXPECT_NE(without_numbering("scope_12/v"), without_numbering("scope/w"));
}

TEST(Kernels, APythonNumberTakesAtMostEightBytes) {
  EXPECT_TRUE(is_python_scalar("TF_NewTensor", 8));
  EXPECT_FALSE(is_python_scalar("TF_NewTensor", 12));
  EXPECT_FALSE(is_python_scalar("Const", 4));
}

TEST(Bfc, EachBinHoldsSizesUpToTwiceItsSmallest) {
  EXPECT_EQ(bin_of(1), 0);
  EXPECT_EQ(bin_of(511), 0);
  EXPECT_EQ(bin_of(512), 1);
  EXPECT_EQ(bin_of(smallest_chunk_in_bin(20) - 1), 19);
  EXPECT_EQ(bin_of(kMaxBytes), 20);
}

TEST(Bfc, AChunkIsSplitIfItIsTwiceTheRequestOrWastes128MiB) {
  EXPECT_EQ(chunk_size_for(1000, std::nullopt), 1024);
  EXPECT_EQ(chunk_size_for(1000, 1792), 1792);
  EXPECT_EQ(chunk_size_for(1000, 2048), 1024);
  EXPECT_EQ(chunk_size_for(512 * kMiB, 639 * kMiB), 639 * kMiB);
  EXPECT_EQ(chunk_size_for(512 * kMiB, 640 * kMiB), 512 * kMiB);
}

TEST(Dtypes, HaveOneNumberUnderAllTheirNames) {
  EXPECT_EQ(dtype_from_log_name("FLOAT"), kFloat32);
  EXPECT_EQ(dtype_from_error_name("float"), kFloat32);
  EXPECT_EQ(dtype_name(dtype_from_log_name("FLOAT_REF")), "float32");
  EXPECT_EQ(dtype_width(dtype_from_log_name("HALF")), 2);
  EXPECT_EQ(dtype_width(dtype_from_log_name("STRING")), std::nullopt);
}

TEST(StepIds, OnlyMinusOneToMinusSixAreSpecial) {
  EXPECT_FALSE(is_special_step_id(0));
  EXPECT_TRUE(is_special_step_id(-1));
  EXPECT_TRUE(is_special_step_id(-6));
  EXPECT_FALSE(is_special_step_id(-7));
  EXPECT_FALSE(is_function_call_id(-6));
  EXPECT_TRUE(is_function_call_id(-7));
}

}  // namespace
}  // namespace mlog
