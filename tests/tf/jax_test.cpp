#include "tf/jax.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

namespace mlog {
namespace {

using testing::ElementsAre;

TEST(JaxOps, HaveTheScopesThatTheJobHasNamed) {
  EXPECT_THAT(scopes_of_jax_op("jit(step)/transpose(jvp(Net))/Dense_0/dot_general"), ElementsAre("Net", "Dense_0"));
  EXPECT_THAT(scopes_of_jax_op("jit(step)/jit(main)/jvp()/while/body/closed_call/jit(relu)/max"), ElementsAre());
  EXPECT_THAT(scopes_of_jax_op("jit(f)/vmap(jvp(head))/bij,bjk->bik/dot_general;other/add"), ElementsAre("head"));
  EXPECT_THAT(scopes_of_jax_op("jit(f)/transpose(jvp(T))/Block/jvp(T)/Block/Block/checkpoint/mul"),
              ElementsAre("T", "Block"));
}

TEST(JaxOps, BelongToAPassByTheirTransforms) {
  EXPECT_EQ(pass_of_jax_op("jit(f)/jvp()/transpose"), OpPhase::kForward);
  EXPECT_EQ(pass_of_jax_op("jit(f)/transpose(jvp())/mul"), OpPhase::kBackward);
  EXPECT_EQ(pass_of_jax_op("jit(f)/transpose(jvp())/checkpoint/rematted_computation/tanh"), OpPhase::kForward);
  EXPECT_EQ(pass_of_jax_op("jit(f)/add"), OpPhase::kUnknown);
}

}  // namespace
}  // namespace mlog
