#include "tools/cli/log.hpp"

#include <fstream>

#include "common/error.hpp"
#include "common/text.hpp"
#include "spec/manifest.hpp"

namespace srt::cli {
namespace {

constexpr std::size_t kLongestLine = std::size_t{1} << 20;

/// How the library starts every line. Inside a JSON string its quotes would be escaped.
constexpr std::string_view kLineStart = R"({"version":)";

const Json& typed_field(const Json& event, const char* name,
                        bool (Json::*is_right)() const noexcept, const char* type) {
  const Json& value = field_of(event, name);
  if (!(value.*is_right)()) reject(name, shown(value), type);
  return value;
}

class Reader {
 public:
  void read(const std::string& path) {
    std::ifstream file(path, std::ios::binary);
    if (!file)
      fail(Fault::invalid_argument, "{}: {}", in_quotes(path),
           std::generic_category().message(errno));
    const std::uint64_t requests_before = requests();
    std::vector<char> buffer(kLongestLine + 1);
    for (std::uint64_t number = 1; !file.eof(); ++number) {
      file.getline(buffer.data(), std::ssize(buffer));
      const auto where = [&] { return fmt::format("{}, line {}", in_quotes(path), number); };
      if (file.bad()) fail(Fault::invalid_argument, "{}: it cannot be read", where());
      if (file.fail() && !file.eof())
        fail(Fault::invalid_argument, "{}: it is longer than 1 MiB", where());
      const std::string_view line(buffer.data(),
                                  static_cast<std::size_t>(file.gcount()) - (file.eof() ? 0 : 1));
      const std::uint64_t cut_before = logs_.cut_lines;
      try {
        add_line(line, file.eof() || file.peek() == EOF);
      } catch (const Error& error) {
        fail(error.fault(), "{}: {}", where(), error.what());
      }
      if (logs_.cut_lines != cut_before && logs_.cut_lines <= 10) {
        fmt::print(stderr, "warning: {} was cut off, and is not counted\n", where());
      }
    }
    if (requests() == requests_before) {
      fail(Fault::invalid_argument, "{} is empty of requests for a module, so it proves nothing",
           in_quotes(path));
    }
  }

  Logs take() { return std::move(logs_); }

 private:
  [[nodiscard]] std::uint64_t requests() const {
    return logs_.total.built + logs_.total.reused + logs_.total.failed;
  }

  void add_line(std::string_view line, bool is_last) {
    if (line.starts_with("\xef\xbb\xbf")) line.remove_prefix(3);
    line = trimmed(line);
    // A process that starts after a kill appends to the cut line.
    for (std::size_t next = 0; (next = line.find(kLineStart, 1)) != std::string_view::npos;
         line.remove_prefix(next)) {
      add_piece(line.substr(0, next), true);
    }
    if (!line.empty()) add_piece(line, is_last);
  }

  void add_piece(std::string_view text, bool may_be_cut) {
    if (may_be_cut && text.starts_with('{') && is_unfinished_json(text)) {
      ++logs_.cut_lines;
    } else {
      add_event(parse_json(text));
    }
  }

  void add_event(const Json& event) {
    if (event.is_object() && event.contains("version") && event["version"] != 1) {
      reject("version", shown(event["version"]), "1; use a newer sampling-rt");
    }
    check_fields("an event", event,
                 {"version", "time", "pid", "event", "spec", "arch", "duration_ms", "key", "from",
                  "served_k", "served_arch", "reasons", "error", "path", "message"});
    const std::string kind =
        lower_case(typed_field(event, "event", &Json::is_string, "text").get<std::string>());
    check_name("event", kind, {"built", "reused", "failed", "damaged", "warning"});
    if (kind == "damaged" || kind == "warning") {
      ++(kind == "damaged" ? logs_.damaged : logs_.warnings);
      return;
    }
    LoggedModule& module = module_of(event);
    const double ms = typed_field(event, "duration_ms", &Json::is_number, "a number");
    for (Counts* counts : {&module.counts, &logs_.total}) {
      ++(kind == "built" ? counts->built : kind == "reused" ? counts->reused : counts->failed);
      counts->total_ms += ms;
      if (kind == "built") counts->build_ms += ms;
    }
    add_details(event, module);
  }

  static void add_details(const Json& event, LoggedModule& module) {
    if (event.contains("reasons")) {
      for (const Json& reason : typed_field(event, "reasons", &Json::is_array, "a list")) {
        const std::string name = reason.is_string() ? reason.get<std::string>() : shown(reason);
        check_name("reason", name, {"new_spec", "source", "compiler", "options", "damaged"});
        module.reasons.insert(name);
      }
    }
    if (event.contains("served_k") && module.served_k.size() < 16) {
      module.served_k.insert(
          typed_field(event, "served_k", &Json::is_number_integer, "a whole number")
              .get<std::int64_t>());
    }
    if (event.contains("served_arch") && module.served_arch.size() < 16)
      module.served_arch.insert(arch_name(arch_from_json(event["served_arch"])));
    if (event.contains("error") && module.first_error.empty()) {
      module.first_error =
          typed_field(event, "error", &Json::is_string, "text").get<std::string>().substr(0, 1000);
    }
  }

  LoggedModule& module_of(const Json& event) {
    Json spec = to_json(spec_from_json(typed_field(event, "spec", &Json::is_object, "an object")));
    std::string arch =
        arch_name(arch_from_json(typed_field(event, "arch", &Json::is_primitive, "text")));
    const auto [slot, added] = logs_.modules.try_emplace(one_line(spec) + arch);
    if (added) slot->second = {std::move(spec), std::move(arch)};
    if (logs_.modules.size() > kMostModules)
      fail(Fault::invalid_argument, "the logs name more than {} modules", kMostModules);
    return slot->second;
  }

  Logs logs_;
};

}  // namespace

Logs read_logs(const std::vector<std::string>& paths) {
  Reader reader;
  for (const std::string& path : paths) reader.read(path);
  return reader.take();
}

}  // namespace srt::cli
