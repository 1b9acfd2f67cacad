#include <gmock/gmock.h>
#include <google/protobuf/text_format.h>
#include <gtest/gtest.h>

#include "formats/xla/hlo_reader.h"
#include "hlo.pb.h"
#include "tf/dtype.h"

namespace mlog {
namespace {

// A variable, its copy, a product of that, an activation that borrows the variable's buffer, and the update.
constexpr const char* kProgram = R"(
  hlo_module {
    name: "a_inference_step_7__.9"
    entry_computation_id: 1
    computations {
      id: 2 root_id: 21
      instructions { id: 20 opcode: "maximum" metadata { op_name: "dense/Relu" } }
      instructions { id: 21 opcode: "bitcast" operand_ids: 20 }
    }
    computations {
      id: 1 root_id: 14
      instructions { id: 10 opcode: "parameter" metadata { op_name: "XLA_Args" } }
      instructions { id: 11 opcode: "copy" operand_ids: 10 shape { element_type: 11 dimensions: [16, 16] } }
      instructions { id: 12 opcode: "dot" operand_ids: 11 metadata { op_name: "dense/MatMul" }
                     shape { tuple_shapes { element_type: 16 dimensions: [4, 16] } } }
      instructions { id: 13 opcode: "fusion" operand_ids: 12 called_computation_ids: 2 }
      instructions { id: 14 opcode: "subtract" operand_ids: [11, 13] }
    }
    schedule { sequences { key: 1 value { instruction_ids: [10, 11, 12, 13, 14] } } }
  }
  buffer_assignment {
    logical_buffers { id: 0 size: 1024 defined_at { instruction_id: 10 } }
    logical_buffers { id: 1 size: 1024 defined_at { instruction_id: 11 } }
    logical_buffers { id: 2 size: 128 defined_at { instruction_id: 12 shape_index: 0 } }
    logical_buffers { id: 3 size: 256 defined_at { instruction_id: 13 } }
    logical_buffers { id: 4 size: 1024 defined_at { instruction_id: 14 } }
    logical_buffers { id: 5 size: 128 defined_at { instruction_id: 12 } }
    buffer_allocations { size: 1024 is_entry_computation_parameter: true maybe_live_out: true
                         assigned { logical_buffer_id: 0 } assigned { logical_buffer_id: 3 }
                         assigned { logical_buffer_id: 4 } }
    buffer_allocations { size: 4 is_thread_local: true }
    buffer_allocations { size: 1152 assigned { logical_buffer_id: 1 } assigned { logical_buffer_id: 2 offset: 1024 }
                         assigned { logical_buffer_id: 5 offset: 1024 } }
    heap_simulator_traces {
      events { kind: ALLOC buffer_id: 1 } events { kind: ALLOC buffer_id: 2 } events { kind: SHARE_WITH buffer_id: 5 }
      events { kind: FREE buffer_id: 2 } events { kind: FREE buffer_id: 5 } events { kind: FREE buffer_id: 1 }
    }
  })";

std::string serialized_program() {
  ::memlog::xla::HloProto program;
  EXPECT_TRUE(google::protobuf::TextFormat::ParseFromString(kProgram, &program));
  return program.SerializeAsString();
}

TEST(Hlo, GivesEachValueOfTheBlockOnce) {
  const std::vector<XlaPlan> plans = plans_from_hlo(serialized_program()).value();
  ASSERT_EQ(plans.size(), 1);
  EXPECT_EQ(plans[0].bytes, 1152);
  EXPECT_FALSE(plans[0].shares_size);
  ASSERT_EQ(plans[0].values.size(), 3);
  const XlaValue& copy = plans[0].values[0];
  EXPECT_EQ(std::tie(copy.op_name, copy.opcode, copy.used_by, copy.dtype),
            std::tuple("", "copy", "dense/MatMul", kFloat32));
  const XlaValue& product = plans[0].values[1];
  EXPECT_EQ(std::tie(product.op_name, product.dtype, product.bytes), std::tuple("dense/MatMul", kBfloat16, 128));
  EXPECT_THAT(product.shape.value(), testing::ElementsAre(4, 16));
}

TEST(Hlo, KeepsWhatBorrowsAVariablesBuffer) {
  const std::vector<XlaValue> values = plans_from_hlo(serialized_program()).value().at(0).values;
  const XlaValue& activation = values.at(2);
  EXPECT_EQ(std::tie(activation.op_name, activation.bytes, activation.borrowed_bytes),
            std::tuple("dense/Relu", 256, 1024));
  EXPECT_LT(activation.made_at, values[1].freed_at) << "its operand is live while it is made";
  EXPECT_LT(activation.made_at, activation.freed_at);
}

TEST(Hlo, AFileThatIsStillBeingWrittenIsNotRead) {
  const std::string whole = serialized_program();
  for (size_t size = 0; size < whole.size(); ++size) EXPECT_FALSE(plans_from_hlo(whole.substr(0, size))) << size;
}

}  // namespace
}  // namespace mlog
