// What a `prewarm` command means, found with no compile.
#pragma once

#include "tests/support/catch.hpp"
#include "tests/support/files.hpp"

namespace srt::test {

/// What `prewarm --check` finds missing from an empty cache, which is all that it was asked for.
inline Words asked_for(const Words& arguments, const Words& environment = {}) {
  const TemporaryFolder folder;
  const tools::Finished run =
      cli(Words{"prewarm", "--check", "--json", "--cache-dir", folder / "cache"} + arguments,
          environment);
  if (run.status != 1) return {run.err};
  CHECK_FALSE(std::filesystem::exists(folder / "cache"));
  Words modules;
  const Json report = Json::parse(run.out);
  for (const Json& module : report["modules"]) {
    const Json& spec = module["spec"];
    modules.push_back(spec["dtype"].get<std::string>() + " " + spec["vocab"].dump() + " " +
                      spec["k"].dump() + " " + module["arch"].get<std::string>());
  }
  return modules;
}

}  // namespace srt::test
