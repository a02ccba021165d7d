#include "jit/prewarm.hpp"

#include <algorithm>
#include <set>

#include "common/error.hpp"
#include "common/parallel.hpp"
#include "common/text.hpp"
#include "driver/cuda.hpp"

namespace srt::jit {
namespace {

struct Job {
  Json report;
  std::optional<Spec> spec;  ///< Nothing if it is invalid, and has failed already.
  int arch = 0;

  void fail_with(const std::exception& error) {
    report["result"] = "failed";
    report["error"] = error.what();
  }
};

std::vector<int> local_archs() {
  std::vector<int> archs;
  try {
    for (int i = 0; i < driver::Device::count(); ++i) archs.push_back(driver::Device::at(i).arch);
    std::erase_if(archs, [](int arch) { return arch < kOldestArch; });
    if (archs.empty()) fail(Fault::unavailable, "no GPU of sm_80 or newer is visible");
  } catch (const Error& error) {
    fail(Fault::invalid_argument,
         "give --arch, such as --arch sm_90, or an \"arch\" in the manifest, since {}",
         error.what());
  }
  return archs;
}

/// One job for each distinct module.
std::vector<Job> jobs_for(const std::vector<Wanted>& wanted, const std::vector<int>& given_archs) {
  const bool lacks_arch =
      std::ranges::any_of(wanted, [](const Wanted& one) { return one.arch.is_null(); });
  const std::vector<int> archs = given_archs.empty() && lacks_arch ? local_archs() : given_archs;
  std::vector<Job> jobs;
  std::set<std::string> seen;
  for (const Wanted& one : wanted) {
    const bool own_arch = given_archs.empty() && !one.arch.is_null();
    for (const Json& arch : own_arch ? Json::array({one.arch}) : Json(archs)) {
      Job job{{{"spec", one.spec}, {"arch", arch}}, {}};
      try {
        job.arch = arch_from_json(arch);
        job.report["arch"] = arch_name(job.arch);
        job.report["spec"] = to_json(job.spec.emplace(spec_from_json(one.spec)));
      } catch (const Error& error) {
        job.fail_with(error);
        job.report["invalid"] = true;
      }
      if (seen.insert(one_line(job.report)).second) jobs.push_back(std::move(job));
      if (jobs.size() > kMostModules)
        fail(Fault::invalid_argument,
             "the specs and architectures multiply out to more than {} modules", kMostModules);
    }
  }
  return jobs;
}

void run(Modules& modules, Job& job, bool check) {
  if (!job.spec) return;
  try {
    if (!check) {
      const Served served = modules.get(*job.spec, {job.arch});
      job.report["result"] = served.origin == Origin::built ? "built" : "reused";
      job.report["key"] = served.module->key.hex();
      if (served.module->arch != job.arch)
        job.report["served_arch"] = arch_name(served.module->arch);
    } else if (const auto key = modules.stored(*job.spec, job.arch)) {
      job.report["result"] = "reused";
      job.report["key"] = key->hex();
    } else {
      job.report["result"] = "missing";
      job.report["command"] = prewarm_command(*job.spec, job.arch);
    }
  } catch (const Error& error) {
    job.fail_with(error);
  }
}

}  // namespace

void require_stored(Modules& modules, const Spec& spec, int arch) {
  if (modules.settings().no_compile || modules.stored(spec, arch)) return;
  fail(Fault::io_failed,
       "the module is not in the cache: its folder cannot be written, or it has no room within "
       "SAMPLING_RT_CACHE_SIZE");
}

Json prewarm(Modules& modules, const std::vector<Wanted>& wanted, const PrewarmOptions& options) {
  std::vector<Job> jobs = jobs_for(wanted, options.archs);
  std::mutex mutex;
  std::size_t done = 0;
  const auto step = [&](std::size_t i) {
    std::unique_lock lock(mutex);
    const bool stopped = options.should_stop && options.should_stop();
    lock.unlock();
    run(modules, jobs[i], options.check || stopped);
    lock.lock();
    if (options.progress) options.progress(jobs[i].report, ++done, jobs.size());
  };
  parallel_for(jobs.size(), step, options.jobs);

  Json report{
      {"built", 0}, {"reused", 0}, {"failed", 0}, {"missing", 0}, {"modules", Json::array()}};
  for (Job& job : jobs) {
    try {  // Only now, since a later module may have evicted an earlier one.
      if (job.spec && job.report.contains("key") && !options.check)
        require_stored(modules, *job.spec, job.arch);
    } catch (const Error& error) {
      job.fail_with(error);
    }
    Json& count = report[job.report["result"].get<std::string>()];
    count = count.get<int>() + 1;
    report["modules"].push_back(std::move(job.report));
  }
  return report;
}

}  // namespace srt::jit
