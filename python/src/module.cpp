// sampling_rt._core. Its types are in _core.pyi.
#include <nanobind/stl/string.h>

#include <cfloat>
#include <future>

#include "arguments.hpp"
#include "bound.hpp"
#include "common/error.hpp"
#include "operations.hpp"
#include "pin.hpp"
#include "runtime.hpp"
#include "shards.hpp"
#include "spec/engines.hpp"

namespace srt::python {
namespace {

/// Messages may quote paths, which need not be UTF-8.
void raise(int result, const std::string& message, void* error_type) {
  const nb::object text =
      nb::steal(PyUnicode_DecodeUTF8(message.data(), std::ssize(message), "backslashreplace"));
  PyErr_SetObject(result == SAMPLING_RT_INVALID_ARGUMENT ? PyExc_ValueError
                  : result == SAMPLING_RT_OUT_OF_MEMORY  ? PyExc_MemoryError
                                                         : static_cast<PyObject*>(error_type),
                  text.ptr());
}

void translate(const std::exception_ptr& thrown, void* error_type) {
  try {
    std::rethrow_exception(thrown);
  } catch (const sampling_rt::Error& error) {
    raise(error.code(), error.what(), error_type);
  } catch (const Error& error) {
    raise(static_cast<int>(error.fault()), error.what(), error_type);
  }
}

nb::dict stats() {
  const sampling_rt::Stats counted = runtime().stats();
  nb::dict fields;
  fields["built"] = counted.built;
  fields["reused"] = counted.reused_from_memory + counted.reused_from_disk;
  fields["reused_from_memory"] = counted.reused_from_memory;
  fields["reused_from_disk"] = counted.reused_from_disk;
  fields["failed"] = counted.failed;
  fields["damaged"] = counted.damaged;
  fields["compile_seconds"] = counted.compile_seconds;
  fields["row_status"] = counted.row_status;
  return fields;
}

std::string prewarm(const nb::dict& keywords) {
  const Arguments given(keywords);
  sampling_rt::ManifestArgs args;
  args.manifest = given.text("manifest");
  args.archs = given.text("arch");
  const std::int64_t jobs = given.integer("jobs").value_or(0);
  args.jobs = static_cast<std::int32_t>(jobs);
  if (args.jobs != jobs) reject("jobs", jobs, "from 0 to 1024");
  args.check = given.flag("check").value_or(false) ? 1 : 0;
  sampling_rt::Runtime& owner = runtime();
  std::atomic<bool> interrupted = false;
  args.user = &interrupted;
  args.should_stop = [](void* user) -> std::int32_t {
    return *static_cast<std::atomic<bool>*>(user) || has_exited() ? 1 : 0;
  };
  // On another thread, since Python runs the handlers of signals on this one.
  std::future<std::string> report = std::async(std::launch::async, [&] {
    const DelaysExit compiling;
    return owner.prewarm(args).json;
  });
  const auto is_done = [&] {
    const nb::gil_scoped_release released;
    return report.wait_for(std::chrono::milliseconds(10)) == std::future_status::ready;
  };
  while (!is_done()) {
    if (!interrupted && PyErr_CheckSignals() != 0) interrupted = true;
  }
  if (interrupted) throw nb::python_error();
  return report.get();
}

std::string describe_system() {
  const sampling_rt::Runtime& owner = runtime();
  const nb::gil_scoped_release released;
  const DelaysExit opens_nvrtc;
  return owner.describe_system();
}

/// For each real parameter: its least and largest valid float32, its default, its stage, and what
/// it needs. One that is off below its default has that as its least.
nb::dict real_parameters() {
  nb::dict parameters;
  const auto add = [&]<class Input>(const Input& input) {
    if constexpr (requires { requires std::is_floating_point_v<decltype(input.off)>; }) {
      const ops::ParameterRules& rules = input.rules;
      nb::list needs;
      for (const char* keyword : rules.needs) {
        if (keyword != nullptr) needs.append(keyword);
      }
      const float least =
          rules.off_below ? input.off : rules.range.low + (rules.range.excludes_low ? FLT_MIN : 0);
      parameters[input.name] =
          nb::make_tuple(least, rules.range.high, input.off,
                         std::string(rules.stage ? name_of(*rules.stage) : ""), nb::tuple(needs));
    }
  };
  for_each_row(std::tuple_cat(ops::kSampleArgsInputs, ops::kVerifyArgsInputs), add);
  return parameters;
}

void define_operations(nb::module_& module) {
  nb::dict keywords;
  for (const Operation* operation : kOperations) {
    const std::string name(name_of(operation->op));
    module.def(name.c_str(), operation->run);
    keywords[name.c_str()] = operation->keywords().kinds();
  }
  nb::class_<BoundSample>(module, "BoundSample")
      .def(nb::init<nb::dict>())
      .def("run", &BoundSample::run)
      .def("__reduce__", [](const BoundSample& self) {
        return nb::make_tuple(nb::type<BoundSample>(), nb::make_tuple(self.bound()));
      });
  module.attr("KEYWORDS") = keywords;
  module.attr("REAL_PARAMETERS") = real_parameters();
  nb::list stages;
  for (u32 stage = 0; stage < kStageCount; ++stage)
    stages.append(std::string(name_of(static_cast<Stage>(stage))));
  module.attr("STAGES") = nb::tuple(stages);
  nb::dict switches;
  ops::for_each_stage_switch([&](const auto& input) { switches[input.name] = input.off; });
  module.attr("STAGES_OFF") = switches;
}

void define(nb::module_& module) {
  // The functions that Python hands over are kept, and with them this module.
  nb::set_leak_warnings(false);
  PyObject* error_type = PyErr_NewExceptionWithDoc(
      "sampling_rt.Error", "A failure of the driver, the compiler or the cache.",
      PyExc_RuntimeError, nullptr);
  module.attr("Error") = nb::handle(error_type);
  nb::register_exception_translator(translate, error_type);

  nb::module_::import_("atexit").attr("register")(nb::cpp_function(prepare_for_exit));

  module.attr("VERSION") = sampling_rt_version();
  module.attr("DEVICE_CPU") = int{SAMPLING_RT_DEVICE_CPU};
  module.attr("ROW_NAN") = int{SAMPLING_RT_ROW_NAN};
  module.attr("ROW_EMPTY") = int{SAMPLING_RT_ROW_EMPTY};
  module.attr("ROW_BAD_PARAMETER") = int{SAMPLING_RT_ROW_BAD_PARAMETER};
  module.attr("ROW_BAD_ID") = int{SAMPLING_RT_ROW_BAD_ID};
  module.attr("MOST_LOGPROBS") = int{SAMPLING_RT_MAX_TOP_COUNT};
  module.attr("MOST_SCORED") = int{SAMPLING_RT_MAX_SCORED};
  module.attr("MOST_KEPT") = kMaxVocabWithTables;
  module.attr("MOST_HISTORY") = kMostOutputTokens;
  module.attr("MOST_DRAFTS") = int{SAMPLING_RT_MAX_CHAIN_DRAFTS};
  module.attr("MOST_NODES") = int{SAMPLING_RT_MAX_TREE_NODES};
  module.attr("MOST_OUTPUTS") = int{SAMPLING_RT_MAX_OUTPUTS};
  module.attr("MOST_SELECTED") = int{SAMPLING_RT_MAX_SELECTED};

  module.def("set_exporter", set_exporter);
  module.def("set_direct_type", set_direct_type);
  module.def("set_default_options", set_default_options);
  module.def("configure", configure);
  module.def("stats", stats);
  module.def("take_row_status", [] { return runtime().take_row_status(); });
  module.def("manifest", manifest);
  module.def("pin", pin);
  module.def("engine_specs", [](const std::string& engine, const std::string& server) {
    return engine_specs(engine, parse_json(server)).dump();
  });
  module.def("prewarm", prewarm);
  module.def("describe_system", describe_system);
  module.def("row_seed", [](nb::handle seed, nb::handle row) {
    return sampling_rt_row_seed(bits_from("seed", seed), bits_from("row", row));
  });
  define_operations(module);
  define_sharded_call(module);
  module.def("audit", audit);
  module.def("audit_verified", audit_verified);
}

}  // namespace
}  // namespace srt::python

NB_MODULE(_core, module) { srt::python::define(module); }
