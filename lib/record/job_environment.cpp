#include "record/job_environment.h"

#include <sys/sysinfo.h>

#include <nlohmann/json.hpp>

#include "base/text.h"

namespace mlog {
namespace {

Bytes machine_memory() {
  struct sysinfo machine {};
  if (::sysinfo(&machine) != 0) return 0;
  return static_cast<Bytes>((machine.totalram + machine.totalswap) * machine.mem_unit);
}

std::string as_variable(const nlohmann::json& value) {
  return value.dump(-1, ' ', true, nlohmann::json::error_handler_t::replace);
}

// The agent picks one, since the script may yet hide the GPUs, or choose their allocator.
nlohmann::json plans_for_agent(const LoggingOptions& options) {
  const auto describe = [&](Device device) {
    const LoggingPlan plan = plan_logging(options, device);
    return nlohmann::json{{"modules", plan.modules}, {"cpu_bfc", plan.cpu_bfc}};
  };
  return {{"cpu", describe(Device::kCpu)},
          {"gpu", describe(Device::kGpu)},
          {"untraced_gpu", describe(Device::kUntracedGpu)}};
}

// For the processes that have no agent.
void switch_logging_on(Environment& job, const RecordingOptions& options, const JobSetup& setup) {
  job = with_memory_logging(job, plan_logging(options.logging, device_for(job, "/dev")), machine_memory());
  // These flags cost a launcher its own default for the variable, so it takes --no-agent to set them.
  if (!setup.xla_dump || options.agent) return;
  std::string& flags = job[std::string(kXlaFlagsVariable)];
  flags = std::string(trim(flags + " " + setup.xla_dump->added_flags));
}

// For each variable that differs, our value and the user's. Null stands for none.
nlohmann::json changes_between(const Environment& users, const Environment& job) {
  nlohmann::json changes = nlohmann::json::object();
  for (const auto& [name, value] : job) {
    if (!users.contains(name)) changes[name] = {value, nullptr};
  }
  for (const auto& [name, value] : users) {
    if (!job.contains(name)) {
      changes[name] = {nullptr, value};
    } else if (job.at(name) != value) {
      changes[name] = nlohmann::json::array({job.at(name), value});
    }
  }
  return changes;
}

nlohmann::json identities_of(const std::vector<struct stat>& files) {
  nlohmann::json identities = nlohmann::json::array();
  for (const struct stat& file : files) identities.push_back({file.st_dev, file.st_ino});
  return identities;
}

}  // namespace

Environment job_environment(const Environment& users, const RecordingOptions& options, const JobSetup& setup) {
  Environment job = users;
  if (!setup.relayed.empty()) switch_logging_on(job, options, setup);
  const nlohmann::json changes = changes_between(users, job);
  // A step marker that waits in Python's buffer would arrive after the records of its step.
  if (options.step_marker) job["PYTHONUNBUFFERED"] = "1";
  if (!setup.agent) return job;

  if (setup.agent->preload) {
    // Last, since some libraries must be the first.
    std::string& libraries = job["LD_PRELOAD"];
    libraries += (libraries.empty() ? "" : ":") + setup.agent->preload->string();
  } else {
    // The slash tells the agent that a launcher's `$PYTHONPATH:src` would have begun with an empty entry.
    std::string& search_path = job["PYTHONPATH"];
    search_path.insert(0, setup.agent->folder.string() + (search_path.empty() ? "/" : ":"));
  }
  job["MEMLOG_SOCKET"] = setup.agent->socket;
  nlohmann::json settings{
      {"plans", plans_for_agent(options.logging)},
      {"cpu_pool_mib", cpu_pool_limit_for(machine_memory()) / kMiB},
      {"ordered_with", identities_of(options.step_marker ? setup.relayed : decltype(setup.relayed){})},
      {"xla_flags", setup.xla_dump ? setup.xla_dump->added_flags : ""},
      {"users_xla_folder", ""}};
  if (setup.xla_dump && setup.xla_dump->is_users_folder) settings["users_xla_folder"] = setup.xla_dump->folder;
  job["MEMLOG_LOGGING"] = as_variable(settings);
  job.erase("MEMLOG_RELAY");
  if (setup.relayed.empty()) return job;
  // A Python that does load the agent takes back what was done for those that do not.
  nlohmann::json relay{{"changes", changes}, {"standard_error", nullptr}};
  if (!options.step_marker) relay["standard_error"] = identities_of(setup.relayed).front();
  job["MEMLOG_RELAY"] = as_variable(relay);
  return job;
}

}  // namespace mlog
