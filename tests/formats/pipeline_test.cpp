#include "formats/pipeline.h"

#include <gtest/gtest.h>

#include <numeric>
#include <stdexcept>

#include "io/decoding.h"

namespace mlog {
namespace {

// Squares the numbers from 0, of which each block is one.
struct SquaringStages {
  struct Block {
    int number = 0;
    bool large = false;

    bool is_large() const { return large; }
  };

  bool fill(Block& block) {
    block.number = filled++;
    block.large = block.number % 100 == 99;
    return block.number < count;
  }
  void decode(Block& block) const {
    if (block.number == fails_at) throw std::runtime_error("damaged");
    block.number *= block.number;
  }
  bool deliver(const Block& block) {
    EXPECT_EQ(std::this_thread::get_id(), caller);
    squares.push_back(block.number);
    if (block.large) {
      EXPECT_EQ(filled, std::ssize(squares)) << "it read on beyond a large block";
    }
    return std::ssize(squares) != wanted;
  }

  int count = 1000;
  int fails_at = -1;
  int wanted = -1;
  int filled = 0;
  std::vector<int> squares{};
  std::thread::id caller = std::this_thread::get_id();
};

TEST(OrderedPipeline, DeliversInOrderOnTheCallersThread) {
  std::vector<int> expected(1000);
  std::iota(expected.begin(), expected.end(), 0);
  for (int& number : expected) number *= number;
  for (const unsigned threads : {1U, 2U, 7U}) {
    SquaringStages stages;
    OrderedPipeline(stages, threads).run();
    EXPECT_EQ(stages.squares, expected) << threads;
  }
}

TEST(OrderedPipeline, StopsWhenToldAndReadsLittleAhead) {
  SquaringStages stages{.wanted = 3};
  OrderedPipeline(stages, 4).run();
  EXPECT_EQ(stages.squares, (std::vector{0, 1, 4}));
  EXPECT_LT(stages.filled, 20);
}

TEST(OrderedPipeline, PassesOnAnErrorFromAnyThread) {
  SquaringStages stages{.fails_at = 500};
  EXPECT_THROW(OrderedPipeline(stages, 4).run(), std::runtime_error);
  EXPECT_LE(stages.squares.size(), 500);
}

}  // namespace
}  // namespace mlog
