// A command describes itself once. The parser, --help, the man pages and the completions all read that.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "options.h"

namespace mlog {

constexpr int kExitOk = 0;
constexpr int kExitRuleFailed = 1;
constexpr int kExitUnusable = 2;

struct Example {
  std::string purpose;
  std::string command;
};

struct CommandInfo {
  std::string name;
  std::string operands;  // After the options in the usage line.
  std::string summary;
  std::string description;
  std::vector<Example> examples;
};

class Command {
 public:
  virtual ~Command() = default;
  virtual CommandInfo info() const = 0;
  virtual void declare(Options& options) = 0;
  // Returns the exit status.
  virtual int run() = 0;
};

struct DeclaredCommand {
  std::unique_ptr<Command> command;
  CommandInfo info;
  Options options;  // They store their values in `command`.
};

}  // namespace mlog
