// Weighs all of Python's objects inside the job, as a tree of shortest paths from the roots that the agent gives it.
// It tells garbage from what is reachable by the collector's own method, but collects nothing.
//
// A process with TensorFlow has a million objects, and Python itself would take a second to walk them. The caller holds
// the GIL and has paused the collector, and no Python code runs here, so no object can change. All working memory is
// mapped and unmapped again, which leaves malloc as it was.
#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <span>

#include "record/tap/python_objects.h"

namespace mlog {
namespace {

using python::Object;

// A vector that starts out as zeros. If the system refuses it more room, it stays as it is.
template <typename T>
class Mapped {
 public:
  Mapped() = default;
  Mapped(const Mapped&) = delete;
  Mapped& operator=(const Mapped&) = delete;
  ~Mapped() {
    if (room_ > 0) ::munmap(items_, room_ * kItemBytes);
  }

  bool resize(size_t size) {
    if (size > room_) {
      const size_t room = std::max(2 * size, kLeastBytes / kItemBytes);
      void* moved = room_ > 0 ? ::mremap(items_, room_ * kItemBytes, room * kItemBytes, MREMAP_MAYMOVE)
                              : ::mmap(nullptr, room * kItemBytes, PROT_READ | PROT_WRITE,
                                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
      if (moved == MAP_FAILED) return false;  // NOLINT(performance-no-int-to-ptr)
      items_ = static_cast<T*>(moved);
      room_ = room;
    }
    size_ = size;
    return true;
  }
  bool push(const T& item) {
    if (!resize(size_ + 1)) return false;
    items_[size_ - 1] = item;
    return true;
  }
  T pop() { return items_[--size_]; }
  T& operator[](size_t index) { return items_[index]; }
  size_t size() const { return size_; }

 private:
  static constexpr size_t kItemBytes = sizeof(T);  // NOLINT(bugprone-sizeof-expression)
  static constexpr size_t kLeastBytes = 1 << 20;

  T* items_ = nullptr;
  size_t size_ = 0;
  size_t room_ = 0;
};

uintptr_t address_of(const void* pointer) { return reinterpret_cast<uintptr_t>(pointer); }

// `slots` is a power of two.
size_t slot_of(uintptr_t key, size_t slots) { return (key * 0x9e3779b97f4a7c15 >> 32) & (slots - 1); }

// A bit for each 16 bytes, which is the least that an object takes, in the regions of memory that have objects.
class SeenObjects {
 public:
  bool has_failed() const { return has_failed_; }

  bool contains(const Object* object) { return (word_of(object) & bit_of(object)) != 0; }
  // Returns whether it is new.
  bool add(const Object* object) {
    uint64_t& word = word_of(object);
    const bool is_new = (word & bit_of(object)) == 0;
    word |= bit_of(object);
    return is_new;
  }

 private:
  static constexpr int kRegionBits = 24;
  static constexpr size_t kWordsOfRegion = size_t{1} << (kRegionBits - 10);
  static constexpr size_t kSlots = 1 << 16;

  struct Region {
    uint32_t number_plus_one;
    uint32_t index;
  };

  static uint64_t bit_of(const Object* object) { return uint64_t{1} << (address_of(object) >> 4 & 63); }

  uint64_t& word_of(const Object* object) {
    const auto key = static_cast<uint32_t>(address_of(object) >> kRegionBits) + 1;
    size_t slot = key % kSlots;
    while (!has_failed_ && regions_[slot].number_plus_one != key) {
      if (regions_[slot].number_plus_one == 0) {
        regions_[slot] = {key, static_cast<uint32_t>(words_.size() / kWordsOfRegion)};
        has_failed_ = regions_[slot].index > kSlots / 2 || !words_.resize(words_.size() + kWordsOfRegion);
      } else {
        slot = (slot + 1) % kSlots;
      }
    }
    if (has_failed_) return all_seen_;
    return words_[regions_[slot].index * kWordsOfRegion + (address_of(object) >> 10) % kWordsOfRegion];
  }

  Mapped<Region> regions_;
  Mapped<uint64_t> words_;
  uint64_t all_seen_ = UINT64_MAX;
  bool has_failed_ = !regions_.resize(kSlots);
};

// Memory that an object keeps outside Python, as the agent has measured it. The walk fills in whose it is.
struct Weight {
  uintptr_t address;  // Of the object; or of the mapping, for an mmap.
  int64_t bytes;
  int64_t branch;
};

class Walk {
 public:
  Walk(std::span<Weight> weights, python::Kinds& kinds) : weights_(weights), kinds_(kinds) {}

  bool run(Object* roots, std::span<const python::Generation> generations, Object* branches) {
    if (!nodes_.resize(kFixedNodes)) return false;
    for (Object* root : python::items_of(roots)) add_root(root, kNamed);
    walk_on();
    sort_out_unreached(generations);
    for (size_t i = nodes_.size(); i-- > kFixedNodes;) add_bytes(nodes_[i].parent, nodes_[i].bytes);
    return !has_failed_ && !seen_.has_failed() && report(branches);
  }

 private:
  using Index = uint32_t;
  // The first nodes have no object. The agent knows them by these numbers.
  static constexpr Index kNamed = 0;
  static constexpr Index kUnnamed = 1;
  static constexpr Index kGarbage = 2;
  static constexpr Index kFixedNodes = 3;

  // Beyond these, objects only add to the weight of what leads to them, and so take no memory here.
  static constexpr size_t kMostNodes = 1 << 21;
  static constexpr int64_t kLongestNamedCollection = 4096;
  static constexpr int kDeepestCall = 32;
  // A branch is reported if it has this much, and this part of the whole.
  static constexpr uint64_t kLightestBranch = 32 << 10;
  static constexpr uint64_t kPartsOfWhole = 8192;
  static constexpr size_t kMostBranches = 20'000;
  static constexpr int kDeepestBranch = 32;

  struct Node {
    Object* object;
    uint64_t bytes : 42;
    uint64_t parent : 22;
  };
  struct Edge {
    Object* object;
    Index parent;
  };
  struct Unreached {
    Object* object;
    intptr_t references_from_outside;
  };

  void add_bytes(size_t node, uint64_t bytes) {
    constexpr uint64_t kMost = (uint64_t{1} << 42) - 1;
    nodes_[node].bytes = std::min(nodes_[node].bytes + bytes, kMost) & kMost;
  }

  void add_node(Object* object, Index parent) {
    constexpr Index kParentBits = (1 << 22) - 1;
    has_failed_ |= !nodes_.push({object, 0, parent & kParentBits});
  }

  void add_root(Object* root, Index parent) {
    if (!seen_.add(root)) return;
    if (nodes_.size() >= kMostNodes) return absorb(root, parent);
    add_node(root, parent);
    // Otherwise any of its functions might get there first.
    if (kinds_.of(root).is_module) seen_.add(PyModule_GetDict(root));
  }

  void weigh(Object* object, const python::Kind& kind, Index node) {
    add_bytes(node, python::size_of(object, kind));
    if (weights_.empty() || !kind.may_keep_more) return;
    const uintptr_t address = address_of(kind.is_mapping ? python::mapping_of(object) : object);
    const auto weight = std::ranges::lower_bound(weights_, address, {}, &Weight::address);
    if (weight == weights_.end() || weight->address != address) return;
    add_bytes(node, static_cast<uint64_t>(weight->bytes));
    weight->branch = node;
  }

  // NOLINTBEGIN(misc-no-recursion): kDeepestCall bounds it.
  template <typename Visit>
  void for_each_new_member(Object* object, const python::Kind& kind, Visit visit) {
    python::for_each_member(object, kind, [&](Object* member) {
      if (seen_.add(member)) visit(member);
    });
  }

  // Adds the object, and all that is new behind it, to the node's weight.
  void absorb(Object* object, Index node, int depth = 0) {
    if (depth == kDeepestCall) {
      has_failed_ |= !too_deep_.push(object);
      return;
    }
    const python::Kind kind = kinds_.of(object);
    weigh(object, kind, node);
    for_each_new_member(object, kind, [&](Object* member) { absorb(member, node, depth + 1); });
    while (depth == 0 && too_deep_.size() > 0) absorb(too_deep_.pop(), node, 1);
  }
  // NOLINTEND(misc-no-recursion)

  // Objects lie all over the memory, so each waits its turn here while the processor fetches it.
  void fetch(Edge edge) {
    __builtin_prefetch(edge.object);
    std::swap(edge, fetching_[fetches_++ % fetching_.size()]);
    if (edge.object == nullptr) return;
    const python::Kind& kind = kinds_.of(edge.object);
    if (kind.is_atom && python::size_of(edge.object, kind) < kLightestBranch) {
      weigh(edge.object, kind, edge.parent);
    } else {
      add_node(edge.object, edge.parent);
    }
  }

  void open(Index node) {
    Object* object = nodes_[node].object;
    const python::Kind kind = kinds_.of(object);
    weigh(object, kind, node);
    if (kind.is_module) object = PyModule_GetDict(object);
    if (object == nullptr) return;
    if (nodes_.size() >= kMostNodes || python::length_of(nodes_[node].object, kind) > kLongestNamedCollection) {
      has_failed_ |= !long_ones_.push(node);
    } else {
      for_each_new_member(object, kinds_.of(object), [&](Object* member) { fetch({member, node}); });
    }
  }

  // Breadth first. Long collections come last, or one would get whatever its members share with the rest.
  void walk_on() {
    constexpr size_t kFetchedAhead = 8;
    while (opened_ < nodes_.size()) {
      if (opened_ + kFetchedAhead < nodes_.size()) __builtin_prefetch(nodes_[opened_ + kFetchedAhead].object);
      open(opened_++);
      for (size_t i = 0; opened_ == nodes_.size() && i < fetching_.size(); ++i) fetch({});
    }
    for (; absorbed_ < long_ones_.size(); ++absorbed_) {
      const Index node = long_ones_[absorbed_];
      Object* object = nodes_[node].object;
      if (kinds_.of(object).is_module) object = PyModule_GetDict(object);
      for_each_new_member(object, kinds_.of(object), [&](Object* member) { absorb(member, node); });
    }
  }

  // An object with more references than the unreached ones have to it is held by C code or by a running function.
  // What none of those leads to is garbage.
  void sort_out_unreached(std::span<const python::Generation> generations) {
    Mapped<Object*> objects;
    python::for_each_tracked(generations, [&](Object* object) {
      if (!seen_.contains(object)) has_failed_ |= !objects.push(object);
    });
    Mapped<Unreached> table;
    has_failed_ |= !table.resize(std::bit_ceil(objects.size() * 3 / 2 + 1));
    if (has_failed_) return;
    const auto entry_of = [&](const Object* object) -> Unreached& {
      size_t slot = slot_of(address_of(object), table.size());
      while (table[slot].object != nullptr && table[slot].object != object) slot = (slot + 1) % table.size();
      return table[slot];
    };
    for (size_t i = 0; i < objects.size(); ++i) entry_of(objects[i]) = {objects[i], objects[i]->references};
    for (size_t i = 0; i < objects.size(); ++i) {
      python::for_each_referent(objects[i], [&](Object* member) {
        if (!seen_.contains(member)) --entry_of(member).references_from_outside;
      });
    }
    for (size_t i = 0; i < objects.size(); ++i) {
      if (entry_of(objects[i]).references_from_outside > 0) add_root(objects[i], kUnnamed);
    }
    walk_on();
    for (size_t i = 0; i < objects.size(); ++i) {
      if (seen_.add(objects[i])) absorb(objects[i], kGarbage);
    }
  }

  static bool append_fixed(Object* branches, const Node& node) {
    return PyList_Append(branches, python::none()) == 0 &&
           python::append(branches, {0, 0, static_cast<int64_t>(node.bytes), -1});
  }

  // Python must not get hold of a list or a tuple that only C code has, which may be in the middle of making it. Nor of
  // an array or a string, which can be resized only while nothing else refers to it.
  bool append_branch(Object* branches, const Node& node) {
    const python::Kind& kind = kinds_.of(node.object);
    const bool is_withheld = (node.parent == kUnnamed && kind.is_sequence) || kind.is_array || kind.is_atom;
    return PyList_Append(branches, is_withheld ? node.object->type : node.object) == 0 &&
           python::append(branches, {static_cast<int64_t>(address_of(node.object)), static_cast<int64_t>(node.parent),
                                     static_cast<int64_t>(node.bytes), python::length_of(node.object, kind)});
  }

  // From here on, a node's `parent` is the number of the nearest branch at or above it.
  bool report(Object* branches) {
    const uint64_t whole = uint64_t{nodes_[kNamed].bytes} + nodes_[kUnnamed].bytes;
    const uint64_t lightest = std::max(kLightestBranch, whole / kPartsOfWhole);
    Mapped<int> depths;  // By branch.
    for (size_t i = 0; i < nodes_.size(); ++i) {
      Node& node = nodes_[i];
      const bool is_fixed = i < kFixedNodes;
      if (!is_fixed) node.parent = nodes_[node.parent].parent;
      const int depth = is_fixed ? 0 : depths[node.parent] + 1;
      if (!is_fixed && (node.bytes < lightest || depths.size() == kMostBranches || depth > kDeepestBranch)) continue;
      if (!(is_fixed ? append_fixed(branches, node) : append_branch(branches, node))) return false;
      node.parent = depths.size() & 0xffff;
      if (!depths.push(depth)) return false;
    }
    for (Weight& weight : weights_) {
      if (weight.branch >= 0) weight.branch = static_cast<int64_t>(nodes_[static_cast<size_t>(weight.branch)].parent);
    }
    return true;
  }

  std::span<Weight> weights_;
  python::Kinds& kinds_;
  SeenObjects seen_;
  Mapped<Node> nodes_;
  Index opened_ = kFixedNodes;
  Mapped<Index> long_ones_;
  size_t absorbed_ = 0;
  Mapped<Object*> too_deep_;
  std::array<Edge, 16> fetching_{};
  size_t fetches_ = 0;
  bool has_failed_ = false;
};

}  // namespace

// `roots` and `branches` are lists. Each heavy branch adds five items: its object (or only its type), its address, its
// parent's number, its bytes with all below it, and its length or -1. `weights` are in the order of their addresses.
// `threshold` is the collector's first. Returns 0 if there was no memory for the walk, and -1 if the collector is not
// laid out as expected.
extern "C" __attribute__((visibility("default"))) int memlog_walk_heap(Object* roots, Weight* weights, size_t count,
                                                                       int threshold, Object* branches) {
  const std::span<const python::Generation> generations = python::find_generations(threshold);
  if (generations.empty()) return -1;
  Mapped<python::Kinds> kinds;  // Too large for the stack of some threads.
  return kinds.resize(1) && Walk({weights, count}, kinds[0]).run(roots, generations, branches) ? 1 : 0;
}

}  // namespace mlog
