// Writes the memory records that JAX does not, from what the agent says of its calls and arrays. So the stream that is
// stored is like any other, and the replay needs to know little of JAX. docs/jax.md gives the rules in words.
//
// A device whose allocator has a trace gets only names: the trace says when bytes come and go. For any other device,
// the records are computed.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "base/containers.h"
#include "model/notice.h"
#include "record/held_trace.h"
#include "record/jax_plans.h"

namespace memlog {
class JaxFact;
class JaxFact_Call;
class JaxFact_Device;
class JaxFact_Signature;
}  // namespace memlog

namespace mlog {

// One process's lines pass through it. It leaves all but JAX's as they are.
class JaxRecords final : public RecordSink {
 public:
  explicit JaxRecords(RecordSink& next) : next_(next), held_(next) {}

  void on_records(std::span<const Record> records) override;
  void on_notice(Notice notice) override;
  // Lets through what is held back, for a call that will not be reported.
  void flush();

 private:
  // The first call that uses a device settles it.
  enum class Figures : uint8_t { kUndecided, kTraced, kComputed };

  struct Device {
    std::string name;
    std::string pool;
    Figures figures = Figures::kUndecided;
    int64_t last_id = 0;

    bool is_traced() const { return figures == Figures::kTraced; }
    const std::string& allocator() const { return is_traced() ? pool : name; }
  };

  // The part of an array that one device has.
  struct Shard {
    Device* device = nullptr;
    Bytes bytes = 0;
    int64_t id = 0;          // If it is computed.
    JaxPool::Id traced = 0;  // If it is not.
  };

  struct Array {
    std::string name;
    Dtype dtype;
    std::vector<int64_t> shape;
    std::vector<Shard> shards;  // Their ids are not filled in.
    std::string variable{};
  };

  struct Signature {
    std::vector<Array> arguments;
    std::vector<Array> results;
    Array temporaries;
    std::string module;
    bool is_late = false;
  };

  // A shard that a call makes.
  struct Made {
    const Array* array;
    Shard shard;
    uint64_t number;  // Of a result.
  };

  // The latest in which the allocator has printed its dump.
  struct FailedCall {
    Figure request;
    std::string module;
    std::string source;
  };

  bool is_of_traced_pool(const Notice& notice) const;
  void note_failure(Failure& dump, const Signature& signature, uint32_t site);
  void name_failed_call(RaisedError& error) const;
  void take(const ::memlog::JaxFact& fact);
  void define(const ::memlog::JaxFact_Signature& message);
  std::vector<Shard> shards_on(std::span<const uint32_t> devices, Bytes bytes);
  void add_call(const ::memlog::JaxFact_Call& call);
  void add_traced(const Record& begin, std::span<Made> made, std::span<Shard> donated, const Signature& signature);
  void add_computed(Made& made, RecordKind kind);
  Record record_of(RecordKind kind, const Made& made) const;
  void add_frees(std::span<const Shard> shards);
  void add_name(std::span<const Shard> shards, const std::string& name);
  AgentFact with_buffers(const ::memlog::Record& holder);
  uint64_t address_of(const Shard& shard);
  std::vector<Shard> take_array(uint64_t number);
  void add_device(const ::memlog::JaxFact_Device& message);
  void pass_others(std::span<const Record> records);
  Device* device_with_pool(const Record& record);
  Record record_of(RecordKind kind, const Shard& shard) const;

  RecordSink& next_;
  JaxPlans plans_;
  std::map<uint32_t, Device> devices_;
  std::map<uint32_t, Signature> signatures_;
  IntegerMap<uint64_t, std::vector<Shard>> arrays_;  // The live ones, by number.
  std::set<std::string> names_;                      // Of variables, for the records that are held.
  HeldTrace held_;  // All that it writes goes through this too, and so keeps its place in the trace.
  IntegerMap<uint32_t, std::string> sources_;  // By site.
  std::optional<FailedCall> failed_call_;
  // TensorFlow's allocations in each GPU's pool, before JAX had one of that name. The replay counts those too.
  std::map<std::string, int64_t, std::less<>> earlier_allocations_;
  bool follows_calls_ = true;
  // Of the latest call.
  uint32_t thread_ = 0;
  int64_t time_micros_ = 0;
};

}  // namespace mlog
