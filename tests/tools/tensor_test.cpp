#include <fmt/format.h>

#include "tests/support/child.hpp"
#include "tests/support/files.hpp"
#include "tests/support/rows.hpp"

namespace srt::test {
namespace {

using Floats = std::vector<float>;
const Floats kSix{1, 2, 3, 4, 5, 6};

Logits read(const std::string& bytes, const std::optional<std::string>& tensor = {}) {
  const TemporaryFolder folder;
  return Logits::read(write_file(folder / "logits", bytes), tensor);
}

TEST_CASE("files that NumPy and safetensors saved are read alike") {
  // Each holds arange(24) / 4 - 2; data/README.md has the commands that saved them.
  Floats expected;
  for (int i = 0; i < 24; ++i) expected.push_back(static_cast<float>(i) / 4 - 2);
  const Words paths = files_under("tests/data", ".npy") + files_under("tests/data", ".safetensors");
  REQUIRE(paths.size() == 8);
  for (const std::string& path : paths) {
    CAPTURE(path);
    const Logits logits = Logits::read(path);
    CHECK(logits.values() == expected);
    CHECK(logits.vocab == (has(path, "1d") ? 24 : 4));
    CHECK(logits.rounded_from_f64 == has(path, "f64"));
  }
}

TEST_CASE("a header is read however Python would spell it") {
  const std::string header = "{\"shape\":(2L,3L),\r\n \"fortran_order\":False,\"descr\":\"=f4\"}";
  CHECK(read(std::string("\x93NUMPY\1\0", 8) + static_cast<char>(header.size()) + '\0' + header +
             bytes_of(kSix))
            .rows == 2);
  CHECK(read(npy("<f4", "(0, 5)", "")).rows == 0);
  CHECK(read(npy("<f4", "(0, 3, 5)", "", true)).rows == 0);
}

TEST_CASE("every truncation of a file is refused as one") {
  for (const std::string& whole :
       {npy("<f4", "(2, 3)", bytes_of(kSix)),
        safetensors(R"({"x":{"dtype":"F32","shape":[6],"data_offsets":[0,24]}})",
                    bytes_of(kSix))}) {
    CHECK(read(whole).values() == kSix);
    for (std::size_t size = 1; size < whole.size(); ++size)
      CHECK_REFUSES(read(whole.substr(0, size)), "truncated");
  }
}

TEST_CASE("a file that goes on after its tensors is refused, naming the bytes that follow") {
  for (const std::string& whole :
       {npy("<f4", "(2, 3)", bytes_of(kSix)),
        safetensors(R"({"x":{"dtype":"F32","shape":[6],"data_offsets":[0,24]}})",
                    bytes_of(kSix))}) {
    CHECK_REFUSES(read(whole + whole), std::to_string(whole.size()) + " bytes follow its data");
  }
}

TEST_CASE("a tensor that is larger than memory is refused with its file and its size") {
  const TemporaryFolder folder;
  const auto sparse = [&](std::uint64_t rows) {
    const std::string header = npy("<f4", fmt::format("({}, 262144)", rows), "");
    const std::string path = write_file(folder / "huge.npy", header);
    std::filesystem::resize_file(path, header.size() + (rows << 20));
    return path;
  };
  CHECK_REFUSES(Logits::read(sparse(8 << 20)), "huge.npy\": its tensor has 8796093022208 bytes");
#ifndef __SANITIZE_ADDRESS__  // It cannot run under such a limit.
  CHECK_HAS(
      tools::run(Words{"prlimit", "--as=500000000"} + cli_command({"sample", sparse(1024)})).err,
      "1073741824 bytes (1024.0 MiB), which do not fit in memory");
#endif
}

// A parser that is quadratic would take a quarter of an hour over each of these.
TEST_CASE("a header of 250000 tensors is read, as is a list of a million objects") {
  const auto reads_both = [] {
    std::string header = R"({"logits":{"dtype":"F32","shape":[6],"data_offsets":[0,24]})";
    for (int i = 0; i < 250'000; ++i)
      header += fmt::format(R"(,"{}":{{"dtype":"U8","shape":[0],"data_offsets":[24,24]}})", i);
    std::string list = "[{}";
    for (int i = 1; i < 1'000'000; ++i) list += ",{}";
    return read(safetensors(header + "}", bytes_of(kSix))).values() == kSix &&
           parse_json(list + "]").size() == 1'000'000;
  };
  CHECK(Child(reads_both).wait() == 0);
}

TEST_CASE("a file that is not logits is refused with the cause") {
  const std::string six = bytes_of(kSix);
  const auto tensor = [&](const std::string& fields) {
    return safetensors(R"({"x":{)" + fields + "}}", six);
  };
  const std::vector<std::pair<std::string, const char*>> files{
      {"", "empty"},
      {"just some text", "not a .npy or .safetensors file"},
      {"PK\3\4 and the rest", "zip archive"},
      {npy("<i4", "(6,)", six), "its dtype is int32"},
      {npy("<c8", "(3,)", six), "its dtype is \"<c8\""},
      {npy("|O", "(3,)", six), "its dtype is \"|O\""},
      {npy("<V2", "(3,)", six), "bfloat16 in a .safetensors"},
      {npy("<f4", "()", six), "0 dimensions"},
      {npy("<f4", "(1, 1, 2, 3)", six), "4 dimensions"},
      {npy("<f4", "(6, 0)", ""), "the vocab, is 0"},
      {npy("<f4", "(0, 4194305)", ""), "the vocab, is 4194305"},
      {npy("<f4", "(-2, 3)", six), "not a whole number"},
      {npy("<f4", "(1000000000, 151936)", six),
       "claims 607744000000000 bytes of data and holds 24"},
      {npy("<f4", "(4294967296, 4294967296, 6)", six), "claims at least"},
      {npy("<f4", "(6,)", six, false, 4), "version is 4"},
      {npy("<f8", "(1,)", bytes_of(std::vector{1e300})), "too large for float32"},
      {bytes_of(std::vector{~0ULL}) + "{}", "truncated"},
      {safetensors("{}", ""), "no tensor"},
      {safetensors("{\"x\":", ""), "not a JSON object"},
      {safetensors("{\"x\":" + std::string(100000, '['), ""), "nested"},
      {safetensors(R"({"x":3})", ""), "no dtype"},
      {tensor(R"("dtype":"F8_E4M3","shape":[24],"data_offsets":[0,24])"), "F8_E4M3"},
      {tensor(R"("dtype":"F32","shape":[-6],"data_offsets":[0,24])"), "shape is not"},
      {tensor(R"("dtype":"F32","shape":[7],"data_offsets":[0,24])"), "do not span"},
      {tensor(
           R"("dtype":"F32","shape":[6],"data_offsets":[18446744073709551500,18446744073709551524])"),
       "truncated"},
      {safetensors(R"({"a":{},"b":{}})", ""), R"(no tensor called "logits", only "a, b")"},
  };
  for (const auto& file : files) CHECK_REFUSES(read(file.first), file.second);
  CHECK_REFUSES(Logits::read("tests"), "not a plain file");
  CHECK_REFUSES(Logits::read("no such file"), "No such file");
}

TEST_CASE("tokens are one for each row, or have a last dimension of draws") {
  const TemporaryFolder folder;
  const auto tokens = [&](const char* logits_shape, const char* descr, const char* shape,
                          const std::string& data) {
    return tools::Tokens::read(write_file(folder / "tokens", npy(descr, shape, data)),
                               read(npy("<f4", logits_shape, bytes_of(kSix))));
  };
  const std::string four = bytes_of(std::vector<std::int16_t>{1, -1, 2, 0});
  CHECK(tokens("(2, 3)", "<i2", "(2, 2)", four).ids == std::vector<std::int64_t>{1, -1, 2, 0});
  CHECK(tokens("(2, 3)", "<u2", "(2,)", four.substr(0, 4)).ids ==
        std::vector<std::int64_t>{1, 65535});
  CHECK(tokens("(6,)", "<i2", "(4,)", four).draws == 4);
  CHECK(tokens("(1, 2, 3)", "<i2", "(1, 2)", four.substr(0, 4)).draws == 1);
  CHECK(tokens("(1, 2, 3)", "<i2", "(1, 2, 2)", four).draws == 2);
  CHECK_REFUSES(tokens("(2, 3)", "<i2", "(4,)", four), "must be (2) or (2, draws)");
  CHECK_REFUSES(tokens("(2, 3)", "<i2", "(2, 0)", ""), "must be (2) or (2, draws)");
  CHECK_REFUSES(tokens("(2, 3)", "<f4", "(2,)", four), "must be integers");
}

TEST_CASE("values round to the nearest 16-bit float, and to even at a tie") {
  CHECK(Logits::of(Floats{1 + 0x1p-11F, 1 + 0x3p-11F, 65519, 65520, 0x1.8p-24F, -2047.9F}, 6,
                   Dtype::f16)
            .values() == Floats{1, 1 + 0x1p-9F, 65504, kInf, 0x1p-23F, -2048});
  CHECK(Logits::of(Floats{1 + 0x1p-8F, 1 + 0x3p-8F, -kInf}, 3, Dtype::bf16).values() ==
        Floats{1, 1 + 0x1p-6F, -kInf});
}

}  // namespace
}  // namespace srt::test
