#pragma once

#include <pybind11/pybind11.h>

namespace cbknn::surfaces {

void bind(pybind11::module_& module);

}  // namespace cbknn::surfaces
