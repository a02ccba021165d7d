#include "cache/store.hpp"

#include <sys/stat.h>

#include "common/parallel.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/files.hpp"

namespace srt::test {
namespace {

using namespace cache;
namespace fs = std::filesystem;

Address address_of(const std::string& name) { return {Digest::of("family"), Digest::of(name)}; }

std::string payload_at(const Store& store, const Address& address) {
  return store.load(address).value_or(Entry{"", "missing"}).payload;
}

TEST_CASE("a digest is XXH3-128 and keeps parts apart") {
  CHECK(Digest::of("").hex() == "99aa06d3014798d86001c324468d497f");
  CHECK(Digest::parse("99aa06d3014798d86001c324468d497f") == Digest::of(""));
  CHECK_FALSE(Digest::parse("99AA06d3014798d86001c324468d497f"));
  CHECK_FALSE(Digest::parse("99aa"));
  CHECK(Digest::of_parts({"ab", "c"}) != Digest::of_parts({"a", "bc"}));
}

TEST_CASE("an entry has the documented layout") {
  const Address address = address_of("key");
  const auto raw = [](const Digest& digest) {
    return std::string(digest.bytes.begin(), digest.bytes.end());
  };
  const std::string checked = "SRTENTRY" + bytes_of(std::vector<std::uint32_t>{1, 2, 5, 0}) +
                              raw(address.family) + raw(address.key) + "{}cubin";
  CHECK(encode(address, {"{}", "cubin"}) == checked + raw(Digest::of(checked)));
}

TEST_CASE("a saved entry is found again after its folder has moved") {
  const TemporaryFolder folder;
  const Store store(folder / "a/b");
  CHECK(payload_at(store, address_of("x")) == "missing");
  CHECK_FALSE(fs::exists(folder / "a"));
  store.save(address_of("x"), {"about", std::string("by\0tes", 6)});
  CHECK(fs::status(folder / "a/b").permissions() == fs::perms::owner_all);
  fs::rename(folder / "a/b", folder / "moved");
  CHECK(payload_at(Store(folder / "moved"), address_of("x")) == std::string("by\0tes", 6));
  CHECK(payload_at(Store(folder / "moved"), address_of("y")) == "missing");
}

TEST_CASE("every truncation, every changed bit and a swap are noticed") {
  const Address address = address_of("x");
  const std::string whole = encode(address, {"about", "the payload"});
  CHECK(decode(address, whole).description == "about");
  for (std::size_t i = 0; i < whole.size(); ++i) {
    CHECK_THROWS_AS(decode(address, whole.substr(0, i)), Damaged);
    for (int bit = 0; bit < 8; ++bit) {
      std::string altered = whole;
      altered[i] = static_cast<char>(altered[i] ^ 1 << bit);
      CHECK_THROWS_AS(decode(address, altered), Damaged);
    }
  }
  CHECK_THROWS_AS(decode(address, whole + '\0'), Damaged);
  CHECK_REFUSES(decode(address_of("y"), whole), "another key");
}

TEST_CASE("what is not a plain file of a fair size is damage, and is not read") {
  const TemporaryFolder folder;
  const Store store(folder / "cache");
  const Address address = address_of("x");
  store.save(address, {"", "good"});
  const fs::path path = store.path_of(address);
  fs::rename(path, folder / "outside");
  fs::create_symlink(folder / "outside", path);
  CHECK_REFUSES(store.load(address), "it is a link");
  store.save(address, {"", "better"});
  CHECK(decode(address, read_file(folder / "outside")).payload == "good");

  fs::resize_file(path, kLargestEntry + 1);
  CHECK_REFUSES(store.load(address), "too large");
  fs::remove(path);
  REQUIRE(::mkfifo(path.c_str(), 0600) == 0);
  CHECK_REFUSES(store.load(address), "not a plain file");
}

TEST_CASE("readers see only whole entries while writers replace them") {
  const TemporaryFolder folder;
  const Store store(folder.path());
  const auto payload = [](std::size_t i) { return std::string(100000 + i, static_cast<char>(i)); };
  store.save(address_of("x"), {"", payload(0)});
  std::atomic<int> torn = 0;
  const auto step = [&](std::size_t i) {
    if (i % 8 == 0) store.save(address_of("x"), {"", payload(i)});
    const std::string seen = payload_at(store, address_of("x"));
    if (seen.size() < 100000 || seen != payload(seen.size() - 100000)) ++torn;
  };
  parallel_for(400, step, 4);
  CHECK(torn == 0);
  CHECK(files_under(folder.path(), ".tmp").empty());
}

}  // namespace
}  // namespace srt::test
