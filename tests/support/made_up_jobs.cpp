#include "support/made_up_jobs.h"

#include <fmt/format.h>

#include <array>
#include <cmath>
#include <deque>
#include <set>

namespace mlog {
namespace {

struct Job {
  Dice dice;
  int64_t steps = 0;
  int64_t step = 0;
  LogBuilder log{};
  std::set<int64_t> live{};
  int64_t last_id = 0;

  int64_t make(const std::string& kernel, Bytes bytes) {
    log.allocate(kernel, ++last_id, bytes);
    live.insert(last_id);
    return last_id;
  }
  void drop(int64_t id) {
    log.free(id);
    live.erase(id);
  }
};

enum class Naming : uint8_t { kOneKernel, kNumbered, kAllDifferent, kTakingTurns };

// A list in the job's code, and the kernel that fills it.
struct Holder {
  Job* job;
  std::string kernel;
  Bytes size;
  bool size_varies = false;
  Naming naming = Naming::kOneKernel;
  std::deque<int64_t> ids{};

  int64_t count() const { return std::ssize(ids); }
  void add() { add_of_size(size_varies ? job->dice.between(size / 4 + 1, size * 2) : size); }
  void add_of_size(Bytes bytes) { ids.push_back(job->make(next_name(), bytes)); }
  void drop(int64_t index) {
    job->drop(ids.at(static_cast<size_t>(index)));
    ids.erase(ids.begin() + index);
  }
  void drop_any() { drop(job->dice.between(0, count() - 1)); }
  void keep_newest(int64_t most) {
    while (count() > most) drop(0);
  }

  std::string next_name() const {
    const auto letter = [this](int64_t choices) { return static_cast<char>('a' + job->dice.between(0, choices - 1)); };
    if (naming == Naming::kNumbered) return fmt::format("{}_{}/op", kernel, job->step);
    if (naming == Naming::kTakingTurns) return kernel + "/" + letter(3);
    if (naming == Naming::kOneKernel) return kernel;
    std::string name = kernel + "/";
    while (name.size() < kernel.size() + 6) name += letter(26);
    return name;
  }
};

// `number` is drawn once for the job, between the two shares of its steps.
struct Habit {
  std::string_view name;
  double least;
  double most;
  void (*each_step)(Holder& holder, Job& job, int64_t number);
};

constexpr std::array kLeaks{
    Habit{"steady", 0, 0, [](Holder& holder, Job&, int64_t) { holder.add(); }},
    Habit{"periodic", 0.05, 0.2,
          [](Holder& holder, Job& job, int64_t period) {
            if (job.step % period == 0) holder.add();
          }},
    Habit{"random", 0, 0.1,
          [](Holder& holder, Job& job, int64_t chances) {
            if (job.dice.one_in(chances)) holder.add();
          }},
    Habit{"late", 0.3, 0.65,
          [](Holder& holder, Job& job, int64_t start) {
            if (job.step > start) holder.add();
          }},
    Habit{"concatenating", 0, 0,
          [](Holder& holder, Job& job, int64_t) {
            holder.add_of_size(holder.size * job.step);
            holder.keep_newest(1);
          }},
    Habit{"doubling", 0.08, 0.12,
          [](Holder& holder, Job& job, int64_t period) {
            if (job.step % period != 0) return;
            holder.add_of_size(holder.size << job.step / period);
            holder.keep_newest(1);
          }},
    Habit{"queue that falls behind", 0, 0,
          [](Holder& holder, Job&, int64_t) {
            holder.add();
            holder.add();
            holder.drop(0);
          }},
};

constexpr std::array kBounded{
    Habit{"FIFO cache", 0, 0.7,
          [](Holder& holder, Job&, int64_t capacity) {
            holder.add();
            holder.keep_newest(capacity);
          }},
    Habit{"random cache", 0, 0.5,
          [](Holder& holder, Job&, int64_t capacity) {
            holder.add();
            if (holder.count() > capacity) holder.drop_any();
          }},
    Habit{"best k", 0, 0.3,
          [](Holder& holder, Job& job, int64_t best) {
            if (job.dice.between(1, job.step) > best) return;
            if (holder.count() == best) holder.drop_any();
            holder.add();
          }},
    Habit{"filled once", 0, 0.45,
          [](Holder& holder, Job&, int64_t capacity) {
            if (holder.count() < capacity) holder.add();
          }},
    Habit{"queue", 0.02, 0.15,
          [](Holder& holder, Job& job, int64_t capacity) {
            for (int64_t more = job.dice.between(0, 2); more > 0 && holder.count() <= capacity; --more) holder.add();
            if (holder.count() > 0) holder.drop(0);
          }},
    Habit{"shuffle buffer", 0.2, 1,
          [](Holder& holder, Job& job, int64_t epoch) {
            // It is filled as an epoch begins, and drains as that ends.
            const int64_t left = epoch - (job.step - 1) % epoch;
            while (holder.count() < std::min({left, epoch / 2 + 1, int64_t{30}})) holder.add();
            holder.drop_any();
          }},
    Habit{"cleared each epoch", 0.1, 0.45,
          [](Holder& holder, Job& job, int64_t epoch) {
            holder.add();
            if (job.step % epoch == 0) holder.keep_newest(0);
          }},
};

// An optimizer gives a variable a new buffer now and then, made by one of its own kernels.
constexpr Habit kHandOver{"hand-over", 0.1, 1, [](Holder& holder, Job& job, int64_t variables) {
                            while (holder.count() < variables) holder.ids.push_back(job.make("initial", holder.size));
                            if (variables * 2 < job.steps && !job.dice.one_in(3)) return;
                            holder.add();
                            holder.drop(variables * 2 < job.steps ? job.dice.between(0, variables - 1) : 0);
                          }};

struct Part {
  Habit habit;
  Holder holder;
  int64_t number;
};

Part make_part(Job& job, const Habit& habit, std::string kernel, Bytes common_size) {
  const auto share = [&](double part) {
    return std::max<int64_t>(1, std::llround(part * static_cast<double>(job.steps)));
  };
  Holder holder{&job, std::move(kernel), common_size, job.dice.one_in(4)};
  if (job.dice.one_in(2)) holder.size = int64_t{4} << job.dice.between(0, 20);
  return {habit, holder, job.dice.between(share(habit.least), share(habit.most))};
}

std::vector<Part> make_parts(Job& job, bool leaks) {
  constexpr std::array kNamings{Naming::kNumbered, Naming::kAllDifferent, Naming::kTakingTurns};
  const Bytes size = int64_t{4} << job.dice.between(0, 20);
  std::vector<Part> parts;
  if (leaks) {
    parts.push_back(make_part(job, job.dice.pick(kLeaks), std::string(kLeakingKernel), size));
  } else {
    parts.push_back(make_part(job, job.dice.pick(kBounded), "first", size));
  }
  if (job.dice.one_in(6)) parts.back().holder.naming = job.dice.pick(kNamings);
  for (const char* own_kernel : {"second", "third"}) {
    if (!job.dice.one_in(3)) continue;
    std::string kernel = own_kernel;
    // The results of a kernel that makes ever larger buffers cannot fill a cache of some other size.
    const std::string_view first = parts.front().habit.name;
    if (job.dice.one_in(5) && first != "concatenating" && first != "doubling") kernel = parts.front().holder.kernel;
    parts.push_back(make_part(job, job.dice.pick(kBounded), kernel, size));
  }
  if (job.dice.one_in(3)) {
    parts.push_back(make_part(job, kHandOver, "update", size));
    parts.back().holder.size_varies = false;
    if (job.dice.one_in(2)) parts.back().holder.naming = job.dice.pick(kNamings);
  }
  return parts;
}

// On average. A buffer that doubles has no rate.
std::optional<double> true_rate_of(const Part& leak) {
  constexpr double kMeanOfVaryingSize = 1.125;
  const std::string_view habit = leak.habit.name;
  if (habit == "doubling") return std::nullopt;
  auto rate = static_cast<double>(leak.holder.size);
  if (leak.holder.size_varies && habit != "concatenating") rate *= kMeanOfVaryingSize;
  if (habit == "periodic" || habit == "random") rate /= static_cast<double>(leak.number);
  return rate;
}

}  // namespace

MadeUpJob make_up_job(unsigned seed, bool leaks) {
  constexpr std::array<int64_t, 9> kLengths{12, 16, 24, 32, 50, 64, 100, 160, 400};
  Job job{Dice(seed)};
  job.steps = job.dice.pick(kLengths) + job.dice.between(0, 7);
  std::vector<Part> parts = make_parts(job, leaks);
  const bool makes_temporaries = job.dice.one_in(2);
  for (job.step = 1; job.step <= job.steps; ++job.step) {
    job.log.step(job.step);
    if (job.step == 1) job.make("weights", int64_t{1} << job.dice.between(10, 24));
    for (Part& part : parts) {
      if (makes_temporaries) job.drop(job.make(part.holder.kernel, part.holder.size));
      part.habit.each_step(part.holder, job, part.number);
    }
  }
  if (job.dice.one_in(2)) {
    for (const int64_t id : job.live) job.log.free(id);
  }
  std::string description = fmt::format("seed {}, {} steps", seed, job.steps);
  for (const Part& part : parts) {
    description +=
        fmt::format("; {} {} from {} (naming {}) of {}{} B", part.habit.name, part.number, part.holder.kernel,
                    static_cast<int>(part.holder.naming), part.holder.size_varies ? "about " : "", part.holder.size);
  }
  return {std::move(job.log), description, leaks ? true_rate_of(parts.front()) : std::nullopt};
}

}  // namespace mlog
