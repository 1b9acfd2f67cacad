#include <fmt/format.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "peak/peak.h"
#include "session/session.h"
#include "support/agent_job.h"
#include "tf/dtype.h"

namespace mlog {
namespace {

using testing::ElementsAre;
using testing::Pair;
using testing::UnorderedElementsAre;

const Composition& peak_of_top(const Session& session) { return peak_compositions_of(session).at(0); }

// In KiB.
std::map<std::string, Bytes> roles_at_peak(const mlog::Run& run) {
  std::map<std::string, Bytes> roles;
  const Session session(run);
  const Composition& composition = peak_of_top(session);
  for (const Role role : composition.bytes.roles()) roles[role_name(role)] = composition.bytes[role] / kKiB;
  EXPECT_EQ(composition.bytes.total(), peak_bytes(run));
  return roles;
}

AgentJob::Tensor make_in(AgentJob& job, std::string_view op, Bytes bytes, std::string_view details) {
  const AgentJob::Tensor tensor = job.begin(op, "job.py:3", details).allocate(bytes);
  job.end();
  return tensor;
}

AgentJob::Tensor add_variable(AgentJob& job, int id, Bytes bytes, bool of_optimizer) {
  job.log().fact(fmt::format(
      R"(variable {{ id: {0} name: "v{0}" bytes: {1} of_optimizer: {2} source: "job.py:3" layer: "dense" }})", id,
      bytes, of_optimizer));
  return make_in(job, "Fill", bytes, of_optimizer ? "optimizer: true" : R"(layer: "dense")");
}

// Ten steps with a batch, an activation, a gradient as large as the weights, and a kernel's scratch memory.
mlog::Run train(
    AgentJob& job, const std::function<void(AgentJob&)>& more = [](AgentJob&) {}) {
  const LoopId loop = job.loop();
  for (int step = 0; step < 10; ++step) {
    const auto batch = make_in(job.iterate(loop), "IteratorGetNext", 2 * kKiB, "");
    const auto activation = make_in(job, "MatMul", 8 * kKiB, R"(layer: "dense")");
    more(job);
    job.begin("MatMul", "job.py:3", R"(layer: "dense" gradient: true)");
    const auto gradient = job.allocate(16 * kKiB);
    job.release(job.allocate(4 * kKiB)).end();
    job.release(gradient).release(activation).release(batch);
  }
  return job.replay();
}

TEST(Roles, OfAnEagerJob) {
  AgentJob job;
  job.keep("RandomStandardNormal", "job.py:2", 64 * kKiB);
  add_variable(job, 1, 16 * kKiB, false);
  add_variable(job, 2, 16 * kKiB, true);
  add_variable(job, 3, 16 * kKiB, true);
  const mlog::Run run = train(job);
  EXPECT_THAT(roles_at_peak(run),
              UnorderedElementsAre(Pair("weights", 16), Pair("optimizer", 32), Pair("activations", 8),
                                   Pair("gradients", 16), Pair("inputs", 66), Pair("scratch", 4)));
  const Session session(run);
  const Composition& composition = peak_of_top(session);
  EXPECT_EQ(composition.layers.at(0).place.layer, "dense");
  EXPECT_EQ(composition.layers.at(0).bytes[Role::kOptimizer], 32 * kKiB);
}

TEST(Roles, AVariableThatIsGoneClaimsNothing) {
  AgentJob job;
  job.release(add_variable(job, 1, 16 * kKiB, false)).log().fact("variable_gone { id: 1 }");
  add_variable(job, 2, 16 * kKiB, true);
  job.keep("Fill", "job.py:2", 16 * kKiB);
  const auto roles = roles_at_peak(train(job));
  EXPECT_FALSE(roles.contains("weights"));
  EXPECT_EQ(roles.at("optimizer"), 16);
}

TEST(Roles, AVariableDoesNotClaimAPassingBufferOfItsSize) {
  AgentJob job;
  job.log().fact("variable { id: 1 bytes: 8192 }");
  const auto roles = roles_at_peak(train(job));
  EXPECT_FALSE(roles.contains("weights"));
  EXPECT_EQ(roles.at("activations"), 8);
}

TEST(Roles, WhatGrowsIsLeakedAndLeavesTheVariablesTheirOwn) {
  AgentJob job;
  add_variable(job, 1, 32 * kKiB, false);
  const auto roles = roles_at_peak(train(job, [](AgentJob& own) { own.keep("Relu", "job.py:9", 32 * kKiB); }));
  EXPECT_EQ(roles.at("weights"), 32);
  EXPECT_EQ(roles.at("leaked"), 320);
}

TEST(Roles, WithoutTheAgentOnlyWhatNamesAndLifetimesProve) {
  LogBuilder log;
  log.in_step(-6).allocate("Unknown", 1, 1 * kKiB).allocate("Unknown", 2, 2 * kKiB).allocate("Unknown", 3, 4 * kKiB);
  int64_t id = 3;
  for (int64_t call = -100; call > -110; --call, id += 4) {
    log.in_step(call)
        .output("model/dense/MatMul/ReadVariableOp", 1, 1 * kKiB)
        .output("adam/Sub/ReadVariableOp", 2, 2 * kKiB);
    log.allocate("model/dense/MatMul", id + 1, 8 * kKiB).output("model/dense/MatMul", id + 1, 8 * kKiB);
    log.allocate("gradient_tape/model/dense/MatMul", id + 2, 16 * kKiB)
        .output("gradient_tape/model/dense/MatMul", id + 2, 16 * kKiB);
    log.allocate("adam/Square", id + 3, 32 * kKiB)
        .allocate("adam/Square", id + 4, 64 * kKiB)
        .output("adam/Square", id + 3, 32 * kKiB);
    log.free(id + 4).free(id + 3).free(id + 2).free(id + 1).output("Identity", 3, 4 * kKiB);
  }
  EXPECT_THAT(roles_at_peak(log.replay()),
              UnorderedElementsAre(Pair("weights", 1), Pair("optimizer", 2), Pair("other", 4), Pair("activations", 8),
                                   Pair("gradients", 48), Pair("scratch", 64)));
}

TEST(Roles, WhatALayerLeavesInAStepThatFailsIsAnActivation) {
  LogBuilder log;
  log.step(1).allocate("model/dense/MatMul", 1, 8 * kKiB).output("model/dense/MatMul", 1, 8 * kKiB);
  log.allocate("adam/Fill", 2, 2 * kKiB).output("adam/Fill", 2, 2 * kKiB);
  EXPECT_THAT(roles_at_peak(log.replay()), UnorderedElementsAre(Pair("activations", 8), Pair("other", 2)));
}

TEST(Roles, ALogWithoutOutputsDoesNotMakeEverythingScratch) {
  LogBuilder log;
  for (int64_t step = 1; step <= 10; ++step) log.step(step).allocate("model/MatMul", step, kKiB).free(step);
  EXPECT_FALSE(roles_at_peak(log.replay()).contains("scratch"));
}

// A call that asks for a result and for a block, in which two of three values are live at once.
mlog::Run call_compiled(Bytes result_bytes, std::string_view plan_details,
                        std::string_view called = "__inference_step_7") {
  AgentJob job;
  const int site = job.site("MatMul", "job.py:5", R"(layer: "wide")");
  job.log().fact(
      fmt::format(R"(graph {{ function: "__inference_step_7" node {{ name: "wide/MatMul" site: {} }} }})", site));
  job.log().fact(
      fmt::format(R"(xla_block {{ module: "a_inference_step_7__.3" bytes: 16384 {} )"
                  R"(value {{ op_name: "early" bytes: 4096 made_at: 1 freed_at: 2 }} )"
                  R"(value {{ op_name: "wide/MatMul" bytes: 8192 made_at: 3 freed_at: 6 }} )"
                  R"(value {{ opcode: "copy" used_by: "wide/MatMul" bytes: 6144 made_at: 4 freed_at: 5 }} )"
                  R"(value {{ op_name: "borrower" bytes: 1024 borrowed_bytes: 2048 made_at: 4 freed_at: 5 }} }})",
                  plan_details));
  const auto result = job.begin(called, "job.py:9").allocate(result_bytes);
  job.release(job.allocate(16 * kKiB)).end().release(result);
  return job.replay();
}

std::vector<std::pair<std::string, Bytes>> parts_in(const mlog::Run& run) {
  std::vector<std::pair<std::string, Bytes>> parts;
  const Session session(run);
  const Composition& composition = peak_of_top(session);
  for (const Piece& piece : composition.pieces) {
    const Buffer& part = *piece.buffer;
    if (!part.is_in_block()) continue;
    parts.emplace_back((*run.names)[part.kernel] + " " + (*run.names)[part.place].layer, part.bytes);
  }
  return parts;
}

TEST(XlaBlock, IsBrokenDownAtItsOwnPeak) {
  const mlog::Run run = call_compiled(kKiB, "");
  EXPECT_THAT(parts_in(run), ElementsAre(Pair("wide/MatMul wide", 8192), Pair("copy wide", 6144), Pair("step ", 2048)));
  EXPECT_THAT(roles_at_peak(run), UnorderedElementsAre(Pair("activations", 9), Pair("scratch", 8)));
}

TEST(XlaBlock, IsToldFromAResultOfItsSizeByItsLifetime) {
  EXPECT_EQ(parts_in(call_compiled(16 * kKiB, "shares_size: true")).size(), 3);
}

TEST(XlaBlock, IsNotSoughtInOtherCalls) {
  EXPECT_THAT(parts_in(call_compiled(kKiB, "", "__inference_other_8")), ElementsAre());
  EXPECT_THAT(parts_in(call_compiled(kKiB, "", "MatMul")), ElementsAre());
}

TEST(XlaBlock, APlanThatCannotBeRightExplainsNothing) {
  EXPECT_THAT(parts_in(call_compiled(kKiB, "value { bytes: 99999 made_at: 4 freed_at: 5 }")), ElementsAre());
}

struct Held {
  Role role;
  Bytes bytes;
  Dtype dtype{};
  int count = 1;
};

std::vector<Remedy> remedies_for(const std::vector<Held>& holdings, bool trains = true) {
  const Session session(LogBuilder().allocate("a", 1, 1).replay());
  Composition composition{{}, {session.run(), role_judge_of(session)}};
  std::deque<Buffer> buffers;
  for (const Held& holding : holdings) {
    const Buffer& buffer =
        buffers.emplace_back(Buffer{.bytes = holding.bytes, .requested = holding.bytes, .dtype = holding.dtype});
    composition.pieces.insert(composition.pieces.end(), static_cast<size_t>(holding.count),
                              {&buffer, nullptr, holding.role});
    composition.bytes[holding.role] += holding.bytes * holding.count;
  }
  mlog::Run run;
  run.names = std::make_shared<Names>();
  run.steps.spans.resize(2);
  run.steps.list = {{1, std::nullopt, 1}};
  std::vector<Remedy> remedies;
  for (const Saving& saving : find_savings(composition, run, trains)) remedies.push_back(saving.remedy);
  return remedies;
}

TEST(Savings, AreOfferedOnlyWhereTheyApply) {
  EXPECT_THAT(remedies_for({{Role::kActivations, 50, kFloat32}, {Role::kGradients, 50, kFloat32}}),
              ElementsAre(Remedy::kMixedPrecision, Remedy::kRecompute));
  EXPECT_THAT(remedies_for({{Role::kActivations, 50, kFloat16}, {Role::kGradients, 50, kFloat32}}),
              ElementsAre(Remedy::kRecompute));
  EXPECT_THAT(remedies_for({{Role::kActivations, 100, kFloat32}}, false), ElementsAre(Remedy::kMixedPrecision));
  EXPECT_THAT(remedies_for({{Role::kWeights, 25}, {Role::kOptimizer, 50}, {Role::kGradients, 25, kFloat32}}),
              ElementsAre(Remedy::kLeanerOptimizer));
  EXPECT_THAT(remedies_for({{Role::kWeights, 25}, {Role::kGradients, 75, kFloat32}}),
              ElementsAre(Remedy::kMixedPrecision));
  EXPECT_THAT(remedies_for({{Role::kWeights, 50}, {Role::kOptimizer, 50}}), ElementsAre());
  EXPECT_THAT(remedies_for({{Role::kInputs, 1, {}, kBuffersOfShuffling}}), ElementsAre(Remedy::kSmallerShuffleBuffer));
  EXPECT_THAT(remedies_for({{Role::kInputs, 1000}}), ElementsAre(Remedy::kStreamDataset));
}

TEST(Savings, TakeAQuarterOfThePeak) {
  EXPECT_THAT(remedies_for({{Role::kActivations, 25}, {Role::kOther, 75}}), ElementsAre(Remedy::kRecompute));
  EXPECT_THAT(remedies_for({{Role::kActivations, 24}, {Role::kOther, 76}}), ElementsAre());
}

TEST(ReportedPeak, NeedsExplainingOnlyIfItIsOverAHundredthOff) {
  const auto differs = [](Bytes reported) {
    Account account;
    account.has_buffers = true;
    account.peak.bytes = 1000;
    account.reported_peak = {reported};
    return differing_reported_peak(account).has_value();
  };
  EXPECT_THAT((std::array{differs(989), differs(990), differs(1010), differs(1011)}),
              ElementsAre(true, false, false, true));
  EXPECT_FALSE(differing_reported_peak({}).has_value());
}

}  // namespace
}  // namespace mlog
