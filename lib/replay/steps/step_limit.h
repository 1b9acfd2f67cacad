#pragma once

#include <map>
#include <memory>

#include "record/recording.h"
#include "model/names.h"

namespace mlog {

// Ends a recording where each process's step after the last wanted one begins. The steps are those that a replay of
// the recording so far would choose, among markers, the calls of Session.run and the agent's loops.
class StepLimit final : public RecordingLimit {
 public:
  StepLimit(int64_t steps, bool by_markers);
  StepLimit(const StepLimit&) = delete;
  StepLimit& operator=(const StepLimit&) = delete;
  ~StepLimit() override;

  size_t admit(std::span<const Record> records) override;
  bool admit(const Notice& notice) override;
  std::optional<StepsDone> reached() const override { return reached_; }
  bool is_over() const override { return is_over_; }
  void close() override { is_over_ = true; }

 private:
  class Counter;

  void switch_to(uint32_t process);
  void see_if_over();

  int64_t steps_;
  bool by_markers_;
  Names names_;
  std::map<uint32_t, std::unique_ptr<Counter>> processes_;
  Counter* current_ = nullptr;
  std::optional<StepsDone> reached_;
  bool is_over_ = false;
};

}  // namespace mlog
