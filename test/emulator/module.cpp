// Hands the emulated back end to Python, as the Backend type that cbknn_slam_core._native defines.
#include <cuda_runtime.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include "common/backend.h"
#include "sample.h"

namespace py = pybind11;
using emulator::Machine;

PYBIND11_MODULE(_emulated, module) {
  module.def("cuda_backend", &cbknn::make_cuda_backend);
  module.def("cuda_problem", &cbknn::cuda_problem);
  module.def("current_device", [] { return emulator::device; });
  module.def("swap_sample", &cbknn::CBKNN_TARGET::swap_sample);
  py::class_<Machine>(module, "Machine")
      .def_readwrite("driver_version", &Machine::driver_version)
      .def_readwrite("cards", &Machine::cards)
      .def_readwrite("has_code", &Machine::has_code)
      .def_readwrite("allocations_left", &Machine::allocations_left)
      .def_readonly("allocations", &Machine::allocations)
      .def_readonly("frees", &Machine::frees)
      .def_readonly("launches", &Machine::launches)
      .def_readonly("waits", &Machine::waits)
      .def_readonly("calls_on_first_card", &Machine::calls_on_first_card);
  module.attr("machine") = &emulator::machine;
}
