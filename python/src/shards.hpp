// The steps of `sample` and `score` on sharded logits. Python makes the collectives between them.
#pragma once

#include <nanobind/nanobind.h>

namespace srt::python {

void define_sharded_call(nanobind::module_& module);

}  // namespace srt::python
