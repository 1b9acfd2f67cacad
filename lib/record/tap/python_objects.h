// What the walk of the heap needs of CPython's objects: their sizes and their members.
//
// One build of the tap serves every Python, so it cannot use Python's headers. These layouts are the same from 3.8 on,
// in a Python with a GIL, and the agent checks for that.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <string_view>

namespace mlog::python {

struct Type;

struct Object {
  intptr_t references;
  Type* type;
};

struct SizedObject : Object {
  intptr_t size;
};

struct Method {
  const char* name;
  Object* (*call)(Object*, Object*);
  int flags;
  const char* doc;
};

struct Type : SizedObject {
  const char* name;
  intptr_t basic_size;
  intptr_t item_size;
  std::array<void*, 15> slots_before_flags;
  uint64_t flags;
  const char* doc;
  int (*traverse)(Object*, int (*)(Object*, void*), void*);
  std::array<void*, 5> slots_before_methods;
  const Method* methods;
  std::array<void*, 2> slots_before_base;
  const Type* base;
  std::array<void*, 8> slots_before_is_gc;
  int (*is_gc)(Object*);
};

struct List : SizedObject {
  Object** items;
};

struct NumpyType : Object {
  Type* scalar;
  char kind;
};

struct NumpyArray : Object {
  Object** data;
  int rank;
  const intptr_t* dimensions;
  const intptr_t* strides;
  Object* base;
  const NumpyType* dtype;
  int flags;
};

struct Buffer {
  void* data;
  Object* owner;
  intptr_t bytes;
  std::array<void*, 7> rest;
};

// It stands before each object that the collector tracks.
struct Link {
  uintptr_t next_and_flags;
  uintptr_t previous_and_flags;

  static const Link* at(uintptr_t with_flags) {
    return reinterpret_cast<const Link*>(with_flags & ~uintptr_t{3});  // NOLINT(performance-no-int-to-ptr)
  }
  const Link* next() const { return at(next_and_flags); }
  const Link* previous() const { return at(previous_and_flags); }
  Object* object() const { return reinterpret_cast<Object*>(const_cast<Link*>(this + 1)); }
};

struct Generation : Link {
  int threshold;
  int count;
};

}  // namespace mlog::python

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {
[[gnu::weak]] mlog::python::Object* PyList_New(intptr_t);
[[gnu::weak]] int PyList_Append(mlog::python::Object*, mlog::python::Object*);
[[gnu::weak]] int PyDict_Next(mlog::python::Object*, intptr_t*, mlog::python::Object**, mlog::python::Object**);
[[gnu::weak]] mlog::python::Object* PyModule_GetDict(mlog::python::Object*);
[[gnu::weak]] mlog::python::Object* PyLong_FromSsize_t(intptr_t);
[[gnu::weak]] intptr_t PyLong_AsSsize_t(mlog::python::Object*);
[[gnu::weak]] mlog::python::Object* PyObject_GetAttrString(mlog::python::Object*, const char*);
[[gnu::weak]] mlog::python::Object* PySequence_GetItem(mlog::python::Object*, intptr_t);
[[gnu::weak]] int PyObject_GetBuffer(mlog::python::Object*, mlog::python::Buffer*, int);
[[gnu::weak]] void PyBuffer_Release(mlog::python::Buffer*);
[[gnu::weak]] void Py_DecRef(mlog::python::Object*);
[[gnu::weak]] void PyErr_Clear();
[[gnu::weak]] extern mlog::python::Object _Py_NoneStruct;  // NOLINT(bugprone-reserved-identifier)
}
// NOLINTEND(readability-identifier-naming)

namespace mlog::python {

// Types that keep much in malloc and do not say so, and that training scripts pile up.
enum class Hoard : uint8_t { kNone, kStringIo, kPillowImage, kMatplotlibCanvas };

// What is worked out once for each type.
struct Kind {
  const Type* type = nullptr;
  Object* (*own_size)(Object*, Object*) = nullptr;  // The __sizeof__ of a built-in type with a buffer of its own.
  Hoard hoard = Hoard::kNone;
  bool is_atom : 1 = false;  // It has no members.
  bool is_collection : 1 = false;
  bool is_sequence : 1 = false;
  bool is_dict : 1 = false;
  bool is_set : 1 = false;
  bool is_text : 1 = false;
  bool has_items : 1 = false;  // Inside itself, as a tuple or `bytes` has.
  bool is_module : 1 = false;
  bool is_array : 1 = false;
  bool is_mapping : 1 = false;
  bool may_keep_more : 1 = false;  // The agent may know of more memory that it keeps.
};

class Kinds {
 public:
  // The next call may change it.
  const Kind& of(const Object* object) {
    Kind& kind = known_[(reinterpret_cast<uintptr_t>(object->type) * 0x9e3779b97f4a7c15 >> 32) % known_.size()];
    if (kind.type != object->type) kind = work_out(object->type);
    return kind;
  }

 private:
  static Kind work_out(const Type* type) {
    constexpr uint64_t kIsClassOfPythons = 1 << 9;
    Kind kind{type};
    if (type->name == std::string_view("matplotlib.backends._backend_agg.RendererAgg"))
      kind.hoard = Hoard::kMatplotlibCanvas;
    for (const Type* each = type; each != nullptr; each = each->base) {
      // A class that is written in Python may have any name.
      if (each->methods != nullptr || (each->flags & kIsClassOfPythons) == 0) add_base(*each, kind);
    }
    kind.may_keep_more = kind.is_mapping || (type->flags & kIsClassOfPythons) != 0;
    kind.is_atom = type->traverse == nullptr && !kind.is_array;
    return kind;
  }

  static void add_base(const Type& base, Kind& kind) {
    const auto is = [name = std::string_view(base.name)](std::initializer_list<std::string_view> names) {
      return std::ranges::find(names, name) != names.end();
    };
    kind.is_collection |= is({"list", "tuple", "dict", "set", "frozenset", "collections.deque"});
    kind.is_sequence |= is({"list", "tuple"});
    kind.is_dict |= is({"dict"});
    kind.is_set |= is({"set", "frozenset"});
    kind.is_text |= is({"str"});
    kind.has_items |= is({"tuple", "bytes"});
    kind.is_module |= is({"module"});
    kind.is_array |= is({"numpy.ndarray"});
    kind.is_mapping |= is({"mmap.mmap"});
    if (is({"_io.StringIO"})) kind.hoard = Hoard::kStringIo;
    if (is({"ImagingCore"})) kind.hoard = Hoard::kPillowImage;
    if (!is({"str", "list", "dict", "set", "frozenset", "collections.deque", "bytearray", "array.array", "_io.BytesIO",
             "numpy.ndarray"})) {
      return;
    }
    for (const Method* method = base.methods; method != nullptr && method->name != nullptr; ++method) {
      if (method->name == std::string_view("__sizeof__")) kind.own_size = method->call;
    }
  }

  std::array<Kind, 4096> known_{};
};

inline Object* none() { return &_Py_NoneStruct; }

inline std::span<Object*> items_of(Object* list) {
  return {static_cast<List*>(list)->items, static_cast<size_t>(static_cast<List*>(list)->size)};
}

inline bool append(Object* list, std::initializer_list<int64_t> numbers) {
  for (const int64_t number : numbers) {
    Object* item = PyLong_FromSsize_t(number);
    const bool is_added = item != nullptr && PyList_Append(list, item) == 0;
    Py_DecRef(item);
    if (!is_added) return false;
  }
  return true;
}

// The words after an object's head.
inline int64_t word_in(const Object* object, size_t index) {
  return reinterpret_cast<const intptr_t*>(object + 1)[index];
}

// -1 unless it is a collection.
inline int64_t length_of(const Object* object, const Kind& kind) {
  return kind.is_collection ? word_in(object, kind.is_set ? 1 : 0) : -1;
}

// Null once it is closed.
inline const void* mapping_of(const Object* mapping) { return *reinterpret_cast<void* const*>(mapping + 1); }

// It takes the reference. 0 for a call that has failed.
inline int64_t to_number(Object* result) {
  const int64_t number = result == nullptr ? 0 : PyLong_AsSsize_t(result);
  Py_DecRef(result);
  if (number <= 0) PyErr_Clear();
  return std::max<int64_t>(number, 0);
}

// A pixel takes four bytes, unless it has one band.
inline int64_t size_of_image(Object* image) {
  int64_t bytes = to_number(PyObject_GetAttrString(image, "bands")) > 1 ? 4 : 1;
  Object* size = PyObject_GetAttrString(image, "size");
  for (const intptr_t axis : {0, 1}) bytes *= to_number(size == nullptr ? nullptr : PySequence_GetItem(size, axis));
  Py_DecRef(size);
  return bytes;
}

inline int64_t size_of_buffer(Object* object) {
  constexpr int kWithStrides = 0x18;
  Buffer buffer{};
  if (PyObject_GetBuffer(object, &buffer, kWithStrides) != 0) return to_number(nullptr);
  PyBuffer_Release(&buffer);
  return buffer.bytes;
}

// As Python's allocator rounds it.
inline uint64_t size_of(Object* object, const Kind& kind) {
  // Most strings are names, with a byte for each character, and are not worth a call.
  constexpr int64_t kLongestName = 32;
  constexpr int64_t kHeadOfText = 48;
  int64_t size = kind.type->basic_size;
  if (kind.is_text && word_in(object, 0) <= kLongestName) {
    size = kHeadOfText + word_in(object, 0);
  } else if (kind.own_size != nullptr) {
    size = to_number(kind.own_size(object, nullptr));
  } else if (kind.hoard == Hoard::kStringIo) {
    size += word_in(object, 2);
  } else if (kind.hoard != Hoard::kNone) {
    size += kind.hoard == Hoard::kPillowImage ? size_of_image(object) : size_of_buffer(object);
  } else if (kind.has_items) {
    size += word_in(object, 0) * kind.type->item_size;
  }
  if (kind.type->traverse != nullptr) size += static_cast<int64_t>(sizeof(Link));
  return static_cast<uint64_t>(size + 15) / 16 * 16;
}

// The references that the collector knows of.
template <typename Visit>
void for_each_referent(Object* object, Visit visit) {
  constexpr uint64_t kHasCollector = 1 << 14;
  const Type& type = *object->type;
  if ((type.flags & kHasCollector) == 0 || type.traverse == nullptr) return;
  if (type.is_gc != nullptr && type.is_gc(object) == 0) return;
  const auto call = [](Object* member, void* visitor) {
    if (member != nullptr) (*static_cast<Visit*>(visitor))(member);
    return 0;
  };
  type.traverse(object, call, &visit);
}

template <typename Visit>
void for_each_in_array(const NumpyArray& array, Visit visit) {  // NOLINT(misc-no-recursion)
  constexpr int kOwnsData = 4;
  if (array.base != nullptr) visit(array.base);
  if (array.dtype->kind != 'O' || (array.flags & kOwnsData) == 0) return;
  intptr_t count = 1;
  for (int axis = 0; axis < array.rank; ++axis) count *= array.dimensions[axis];
  for (Object* member : std::span(array.data, static_cast<size_t>(count))) {
    if (member != nullptr) visit(member);
  }
}

// Those, and the ones that can make no cycle but still take memory.
template <typename Visit>
void for_each_member(Object* object, Kind kind, Visit visit) {  // NOLINT(misc-no-recursion)
  constexpr int64_t kMostKeysThatAreNames = 256;
  for_each_referent(object, visit);
  if (kind.is_array) for_each_in_array(*static_cast<const NumpyArray*>(object), visit);
  if (!kind.is_dict || length_of(object, kind) <= kMostKeysThatAreNames) return;
  Object* key = nullptr;
  for (intptr_t position = 0; PyDict_Next(object, &position, &key, nullptr) != 0;) visit(key);
}

// The collector's lists. A new object is the last in the first. Empty if that does not have the threshold beside it.
inline std::span<const Generation> find_generations(int threshold) {
  constexpr size_t kGenerations = 3;
  Object* newest = PyList_New(0);
  if (newest == nullptr) return {};
  const auto* first = static_cast<const Generation*>((reinterpret_cast<const Link*>(newest) - 1)->next());
  Py_DecRef(newest);
  return {first, first != nullptr && first->threshold == threshold ? kGenerations : 0};
}

// Nearly all the time goes to waiting for memory. So each list is followed from both ends, and the neighbours of a link
// are fetched with it, since objects that were made together lie together.
template <typename Visit>
void for_each_tracked(std::span<const Generation> generations, Visit visit) {
  for (const Generation& generation : generations) {
    const Link* front = generation.next();
    const Link* back = generation.previous();
    while (front != &generation) {
      for (const uintptr_t distance : {128U, 256U, 384U}) {
        __builtin_prefetch(Link::at(front->next_and_flags + distance));
        __builtin_prefetch(Link::at(back->previous_and_flags - distance));
      }
      visit(front->object());
      if (front == back) break;
      visit(back->object());
      if (front->next() == back) break;
      front = front->next();
      back = back->previous();
    }
  }
}

}  // namespace mlog::python
