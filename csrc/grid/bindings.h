#pragma once

#include <pybind11/pybind11.h>

namespace cbknn::grid {

void bind(pybind11::module_& module);

}  // namespace cbknn::grid
