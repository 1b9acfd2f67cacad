// Gives each value in the plan of a JAX program its line and its layer. XLA's dump has whole stacks, with the machine's
// paths, and does not know which frames are the user's; the agent does.
#pragma once

#include <deque>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>

#include "model/notice.h"

namespace mlog {

class JaxPlans {
 public:
  struct KerasLayer {
    std::string source;  // Where a built-in one was made.
    bool hides_its_parts = false;
  };

  // It may be another process's.
  void add(XlaPlan dumped);
  void add_file(const std::string& path, const std::string& name) { files_[path] = name; }
  void add_layer(const std::string& name, KerasLayer layer) { layers_[name] = std::move(layer); }

  // For a program that is about to run. The plan is empty if there is no dump. Nothing if it has been taken before.
  std::optional<XlaPlan> take(const std::string& module, Bytes bytes, bool is_from_cache);

 private:
  std::string line_of(const XlaValue& value, const XlaPlan& plan) const;
  void add_place(XlaValue& value, const XlaPlan& plan) const;

  std::deque<XlaPlan> dumped_;  // Newest first.
  std::set<std::pair<std::string, Bytes>> taken_;
  std::map<std::string, std::string> files_;
  std::map<std::string, KerasLayer, std::less<>> layers_;
};

}  // namespace mlog
