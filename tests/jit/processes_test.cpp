// The cache among real processes that race, die, and meet bad file systems.
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include <algorithm>
#include <thread>

#include "cache/prune.hpp"
#include "common/text.hpp"
#include "tests/support/child.hpp"
#include "tests/support/modules.hpp"
#include "tests/support/rows.hpp"

namespace srt::test {
namespace {

using namespace std::chrono_literals;

bool builds(const Site& site, std::int64_t vocab = 10) {
  return site.modules().get(spec_with(vocab), {90}).origin == jit::Origin::built;
}

cache::Address address_in(const Site& site) {
  return jit::Recipe(spec_with(10), 90, tiny_kernel()).address(site.modules().compiler().version());
}

void limit_file_size(rlim_t bytes) {
  const rlimit limit{bytes, bytes};
  const rlimit no_core{0, 0};
  ::setrlimit(RLIMIT_FSIZE, &limit);
  ::setrlimit(RLIMIT_CORE, &no_core);
}

/// A process that has the lock for address_in(site), and never lets go.
Child lock_holder(const Site& site) {
  const cache::Address address = address_in(site);
  Child holder([&] {
    const auto lock = site.store().lock(address, 10s);
    write_file(site.folder / "held", "");
    return ::pause() != 0;
  });
  while (!std::filesystem::exists(site.folder / "held")) std::this_thread::sleep_for(1ms);
  return holder;
}

TEST_CASE("a builder that is killed while it holds the lock delays nobody") {
  const Site site;
  Child holder = lock_holder(site);
  CHECK_FALSE(site.store().lock(address_in(site), 50ms));
  holder.kill();
  CHECK(holder.wait() == -SIGKILL);
  CHECK(builds(site));
  CHECK(site.events() == Words{"built"});  // A wait that ran out would have left a warning.
  CHECK(site.store().files().size() == 1);
}

TEST_CASE("pruning and clearing leave a lock that is held, and sweep it once its holder is dead") {
  const Site site;
  Child holder = lock_holder(site);
  const auto leftovers = [&](const char* command) {
    return Json::parse(
        cli({"cache", command, "--json", "--cache-dir", site.folder / "cache"}).out)["leftovers"];
  };
  CHECK((leftovers("prune") == 0 && leftovers("clear") == 0));
  CHECK_FALSE(site.store().lock(address_in(site), 50ms));
  holder.kill();
  holder.wait();
  CHECK(leftovers("prune") == 1);
  CHECK(site.store().files().empty());
}

TEST_CASE("a builder that is killed mid-write leaves no entry, and its leftovers are swept") {
  const Site site;
  CHECK(Child([&] {
          limit_file_size(1000);
          return builds(site);
        }).wait() == -SIGXFSZ);
  const Words partial = files_under(site.folder.path(), ".tmp");
  REQUIRE(partial.size() == 1);
  CHECK(site.entries().empty());
  CHECK(builds(site));
  CHECK(site.events() == Words{"built"});

  CHECK(std::filesystem::exists(partial[0]));  // Its writer might have been alive.
  age(partial[0], 2h);
  CHECK(builds(site, 11));
  CHECK_FALSE(std::filesystem::exists(partial[0]));
}

TEST_CASE("a lock that is never released costs a bounded wait, and then the compile goes ahead") {
  Site site;
  site.settings.lock_timeout = 200ms;
  const Child holder = lock_holder(site);
  CHECK(builds(site));
  CHECK(site.events() == Words{"warning", "built"});
  CHECK(site.entries().size() == 1);
}

TEST_CASE("a lock call that hangs costs a bounded wait") {
  CHECK(Child([] {
          const auto hang = []() -> cache::Folder {
            while (true) ::pause();
          };
          return !cache::LockFile::acquire(hang, "x.lock", 50ms);
        }).wait() == 0);
}

TEST_CASE("on a file system without locks the compile goes ahead") {
  const Site site;
  CHECK(Child([&] {
          std::array<sock_filter, 4> flock_fails{{
              BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
              BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_flock, 0, 1),
              BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOLCK),
              BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
          }};
          const sock_fprog program{flock_fails.size(), flock_fails.data()};
          return ::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
                 ::prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0 && builds(site);
        }).wait() == 0);
  REQUIRE(site.events() == Words{"warning", "built"});
  CHECK_HAS(site.log()[0]["message"].get<std::string>(), "No locks available");
  CHECK(site.entries().size() == 1);
}

TEST_CASE(
    "a full disk or a read-only folder gives one warning, and the runtime works from memory") {
  for (const bool full : {true, false}) {
    const Site site;
    std::filesystem::create_directory(site.folder / "cache");
    ::chmod((site.folder / "cache").c_str(), full ? 0700 : 0555);
    ::chmod(site.folder.path().c_str(), 0755);
    CHECK(Child([&] {
            jit::Modules modules = site.modules();
            static_cast<void>(jit::Recipe(spec_with(1), 90, tiny_kernel())
                                  .compile(modules.compiler()));  // Loads NVRTC while it may.
            std::signal(SIGXFSZ, SIG_IGN);
            if (full) limit_file_size(2000);  // Writes now fail part of the way, as on a full disk.
            if (!full && ::geteuid() == 0 && ::seteuid(65534) != 0) return false;
            for (const std::int64_t vocab : {10, 11, 10}) modules.get(spec_with(vocab), {90});
            return true;
          }).wait() == 0);
    CHECK(site.events() == Words{"warning", "built", "built", "reused"});
    CHECK(site.store().files().empty());
  }
}

TEST_CASE("lines from many processes never interleave") {
  const Site site;
  std::vector<Child> children;
  for (int i = 0; i < 8; ++i) {
    children.emplace_back([&] {
      jit::Events events(site.settings);
      for (int line = 0; line < 50; ++line)
        events.warn(std::string(20000, static_cast<char>('a' + i)));
      return true;
    });
  }
  for (Child& child : children) CHECK(child.wait() == 0);
  CHECK(site.log().size() == 400);
}

void damage_an_entry(const Site& site, Random& random) {
  const std::vector<cache::StoredFile> files = site.store().files();
  if (files.empty()) return;
  const std::string path = site.store().path_of(files[random.below(files.size())].address);
  const std::string other =
      read_file(site.store().path_of(files[random.below(files.size())].address));
  std::string bytes = read_file(path);
  if (bytes.empty()) return;
  bytes[random.below(bytes.size())] ^= 1;
  write_file(path, random.one_of<std::string>(
                       {bytes, bytes.substr(0, random.below(bytes.size())), "", other}));
}

// SAMPLING_RT_STRESS_ROUNDS makes it longer.
TEST_CASE("eight processes get the right bytes through kills, damage and pruning") {
  constexpr std::size_t kSpecs = 4;
  const auto spec_at = [](std::size_t i) {
    return spec_with(10 + static_cast<std::int64_t>(i / 2), i % 2 == 0 ? 0 : 5);
  };
  Site site;
  const driver::Nvrtc compiler(site.settings.nvrtc);
  Words expected;
  for (std::size_t i = 0; i < kSpecs; ++i)
    expected.push_back(jit::Recipe(spec_at(i), 90, tiny_kernel()).compile(compiler));
  site.settings.cache_bytes = 4 * expected[0].size();  // Room for three, so that writers evict too.

  Random random(1);
  int finished = 0;
  const int rounds = std::stoi(environment("SAMPLING_RT_STRESS_ROUNDS").value_or("10"));
  for (int round = 0; round < rounds; ++round) {
    std::vector<Child> children;
    for (int i = 0; i < 8; ++i) {
      children.emplace_back([&, own = Random(random.bits())]() mutable {
        for (int request = 0; request < 4; ++request) {
          const std::size_t which = own.below(kSpecs);
          if (site.modules().get(spec_at(which), {90}).module->cubin != expected[which])
            return false;
        }
        return true;
      });
    }
    for (int mishap = 0; mishap < 9; ++mishap) {
      std::this_thread::sleep_for(random.below(30000) * 1us);
      if (mishap % 3 == 0) children[random.below(8)].kill();
      if (mishap % 3 == 1) damage_an_entry(site, random);
      if (mishap % 3 == 2)
        cache::prune(site.store(),
                     {.bytes = random.below(4) * expected[0].size(), .leftover_age = {}});
    }
    for (Child& child : children) {
      const int status = child.wait();
      REQUIRE((status == 0 || status == -SIGKILL));
      finished += status == 0 ? 1 : 0;
    }
  }
  const std::string log = read_file(site.folder / "log.jsonl");
  CHECK(finished >= 5 * rounds);
  CHECK(has(log, R"("event":"damaged")"));
  CHECK(has(log, R"("from":"disk")"));
  CHECK_FALSE(has(log, R"("event":"warning")"));
  CHECK_FALSE(has(log, R"("event":"failed")"));
}

// Run by the next test, in a process that has compiled nothing.
TEST_CASE("install a handler and then compile", "[.]") {
  struct sigaction action{};
  action.sa_sigaction = [](int, siginfo_t*, void*) {};
  action.sa_flags = SA_SIGINFO;
  for (const int number : {SIGINT, SIGTERM, SIGXFSZ}) ::sigaction(number, &action, nullptr);
  const Site site;
  site.modules().get(spec_with(10), {90});
  for (const int number : {SIGINT, SIGTERM, SIGXFSZ}) {
    struct sigaction now{};
    ::sigaction(number, nullptr, &now);
    CHECK((now.sa_flags & (SA_SIGINFO | SA_RESTART)) == SA_SIGINFO);
  }
}

TEST_CASE("a compile leaves the flags of the process's signal handlers as they were") {
  const tools::Finished run = tools::run({"/proc/self/exe", "install a handler and then compile"});
  CHECK_HAS(run.out + run.err, "All tests passed (3 assertions");
}

// Run by the next test, in a process that has not started CUDA.
TEST_CASE("prewarm and then fork", "[.]") {
  const TemporaryFolder folder;
  sampling_rt::Options options;
  options.cache_dir = folder.path().c_str();
  sampling_rt::Runtime fresh(options);
  const Logits logits = Logits::of(std::vector<float>{1, 2, 4, 3}, 4, Dtype::f32);
  REQUIRE(fresh.prewarm(logits.spec(), "sm_90").origin == SAMPLING_RT_ORIGIN_BUILT);
  CHECK(Child([&] {
          std::int32_t token = -1;
          SampleArgs args = args_of({.temperature = 0});
          args.logits = logits.data.data();
          args.batch = 1;
          args.tokens = &token;
          fresh.kernel(logits.spec(), 0).sample_host(args);
          return token == 2;
        }).wait() == 0);
}

TEST_CASE("gpu: a child that is forked after a prewarm can use CUDA", "[gpu]") {
  require_gpu();
  const tools::Finished run = tools::run({"/proc/self/exe", "prewarm and then fork"});
  CHECK_HAS(run.out + run.err, "All tests passed (2 assertions");
}

}  // namespace
}  // namespace srt::test
