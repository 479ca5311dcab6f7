// The Python module. Arrays in the back end's memory arrive as addresses, which
// cbknn_slam_core/backend/kernels.py checks; so the module does not link against torch.
#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include "alignment.h"
#include "common/backend.h"
#include "descriptors.h"
#include "estimation.h"
#include "free_space.h"
#include "grid/bindings.h"
#include "se3.h"
#include "surfaces/bindings.h"

namespace py = pybind11;
using namespace cbknn;

namespace {

using Address = uintptr_t;
using Doubles = py::array_t<double, py::array::c_style | py::array::forcecast>;
using Unlocked = py::call_guard<py::gil_scoped_release>;
constexpr int64_t kMaxGaussians = 1 << 28;

float* floats(Address address) { return reinterpret_cast<float*>(address); }
Image image_at(Address color, Address depth) {
  return {reinterpret_cast<const uint8_t*>(color), floats(depth)};
}

void require(bool condition, const char* message) {
  if (!condition) throw std::invalid_argument(message);
}

Shutter shutter_of(const Camera& camera, std::array<float, 3> times, std::array<float, 6> v) {
  require(camera.width > 1 && camera.height > 1, "the image is too small to resample");
  return {times[0], times[1], times[2], {v[0], v[1], v[2], v[3], v[4], v[5]}};
}

template <class Number>
void read_pose(const Doubles& poses, size_t index, Number (&pose)[3][4]) {
  require(size_t(poses.size()) >= 16 * (index + 1), "a pose is a 4x4 matrix");
  for (int k = 0; k < 12; ++k) pose[k / 4][k % 4] = Number(poses.data()[16 * index + k]);
}

// Each row of the table is a block's parameters, its state and its size.
using BlockTable = std::vector<std::array<Address, 3>>;
std::vector<Block> read_blocks(const BlockTable& table, const Doubles& T_camera_blocks) {
  std::vector<Block> blocks;
  int64_t first = 0;
  for (size_t index = 0; index < table.size(); ++index) {
    const auto [parameters, state, size] = table[index];
    require(size % kBlockAlignment == 0, "a block's size must be aligned");
    require(size <= Address(kMaxGaussians - first), "too many Gaussians for one render");
    if (size == 0) continue;
    blocks.push_back({floats(parameters), floats(state), int(first), int(size), {}});
    read_pose(T_camera_blocks, index, blocks.back().T_camera_block.m);
    first += size;
  }
  return blocks;
}

void bind_values(py::module_& module) {
  py::class_<Camera>(module, "Camera")
      .def(py::init<float, float, float, float, int, int, float>())
      .def_readwrite("dilation", &Camera::dilation);
  py::class_<Smoothing>(module, "Smoothing").def(py::init<int, float, float, float, bool, bool>());
  py::class_<Cutoffs>(module, "Cutoffs").def(py::init<float, float>());
  py::class_<Adam>(module, "Adam")
      .def(py::init<float, float, float, float, float, float, float, float, float, float>())
      .def_readwrite("first_decay", &Adam::first_decay)
      .def_readwrite("second_decay", &Adam::second_decay);
  py::class_<Margin>(module, "Margin").def(py::init<float, float, float>());
  py::class_<Noise>(module, "Noise").def(py::init<float, float, float, float>());
  py::class_<Loss>(module, "Loss")
      .def(py::init([](float color_weight, float depth_weight, float color_delta, float depth_delta,
                       float min_silhouette, std::array<float, 3> gain) {
        return Loss{color_weight, depth_weight,   color_delta,
                    depth_delta,  min_silhouette, {gain[0], gain[1], gain[2]}};
      }))
      .def_readwrite("cover_weight", &Loss::cover_weight)
      .def_readwrite("fill_holes", &Loss::fill_holes)
      .def("stress_detail", [](Loss& self, float weight, int apart, int width) {
        require(apart > 0 && width > 0, "detail needs a distance and the image's width");
        self.detail_weight = weight, self.detail_pixels = apart, self.width = width;
      });
  py::class_<Exposure>(module, "Exposure")
      .def(py::init([](double knee, std::array<double, 3> curvature, double share, double same,
                       double max_gain) {
        return Exposure{knee, {curvature[0], curvature[1], curvature[2]}, share, same, max_gain};
      }));
  py::class_<Pyramid>(module, "Pyramid")
      .def(py::init([](Address texels, Address surface, const Camera& camera) {
        return Pyramid{floats(texels), floats(surface), camera};
      }));
  module.def("surface_samples", [](Camera camera, int levels) {
    int samples = 0;
    for (; levels > 0; --levels, camera = camera.halved())
      samples += Pyramid{nullptr, nullptr, camera}.samples();
    return samples;
  });
  module.attr("PARAMETERS") = int(kParameters);
  module.attr("ALIGNMENT_FLOATS") = kAlignmentStateBytes / sizeof(float);
  module.attr("ADAM_PLANES") = kAdamPlanes;
  module.attr("BLOCK_ALIGNMENT") = kBlockAlignment;
  module.attr("SURFACE_PLANES") = int(kSurfacePlanes);
}

void bind_rasterizer(py::module_& module) {
  py::class_<Rasterizer>(module, "Rasterizer")
      .def("forward",
           [](Rasterizer& self, const BlockTable& table, const Doubles& T_camera_blocks,
              const Camera& camera, const Smoothing& smoothing, bool for_backward, Address render,
              const Cutoffs* draft) {
             const std::vector<Block> blocks = read_blocks(table, T_camera_blocks);
             py::gil_scoped_release unlocked;
             self.forward(blocks, camera, smoothing, draft, for_backward, floats(render));
           })
      .def(
          "backward",
          [](Rasterizer& self, Address render, Address gradient, const Adam* adam, bool for_pose) {
            std::array<double, kPoseGradients> pose{};
            self.backward(floats(render), floats(gradient), adam, for_pose ? pose.data() : nullptr);
            return pose;
          },
          Unlocked())
      .def("set_guessing", &Rasterizer::set_guessing)
      .def("guessed_enough", &Rasterizer::guessed_enough, Unlocked());
}

void bind_backend(py::module_& module) {
  py::class_<Backend, std::shared_ptr<Backend>>(module, "Backend")
      .def("set_stream", &Backend::set_stream)
      .def("make_rasterizer", &Backend::make_rasterizer)
      .def(
          "loss",
          [](Backend& self, Address render, Address color, Address depth, int pixels,
             const Loss& loss, Address gradient, bool with_sums) {
            std::array<double, kLossSums> sums{};
            self.loss(floats(render), image_at(color, depth), pixels, loss, floats(gradient),
                      with_sums ? sums.data() : nullptr);
            return sums;
          },
          Unlocked())
      .def(
          "exposed_loss",
          [](Backend& self, Address render, Address color, Address depth, int pixels,
             const Loss& guess, const Exposure& exposure, const Loss& loss, Address gradient) {
            self.exposed_loss(floats(render), image_at(color, depth), pixels, guess, exposure, loss,
                              floats(gradient));
          },
          Unlocked())
      .def("carve_gaussians",
           [](Backend& self, const BlockTable& table, const Doubles& T_camera_blocks,
              const Camera& camera, Address depth, Margin margin) {
             const std::vector<Block> blocks = read_blocks(table, T_camera_blocks);
             py::gil_scoped_release unlocked;
             return self.carve_gaussians(blocks, camera, floats(depth), margin);
           })
      .def("carve_depth",
           [](Backend& self, Address old_depth, const Camera& old_camera,
              const Doubles& T_camera_old, const Camera& camera, Address depth, Margin margin) {
             Pose pose;
             read_pose(T_camera_old, 0, pose.m);
             py::gil_scoped_release unlocked;
             return self.carve_depth(floats(old_depth), old_camera, pose, camera, floats(depth),
                                     margin);
           })
      .def(
          "bin_depth",
          [](Backend& self, Address depth, int stride, int factor, float near, float far,
             Address binned, int width, int height) {
            self.bin_depth(floats(depth), stride, factor, near, far, floats(binned), width, height);
          },
          Unlocked())
      .def(
          "deskew",
          [](Backend& self, Address color, Address depth, const Camera& camera,
             std::array<float, 3> times, std::array<float, 6> v, Address deskewed_color,
             Address deskewed_depth) {
            self.deskew(image_at(color, depth), camera, shutter_of(camera, times, v),
                        reinterpret_cast<uint8_t*>(deskewed_color), floats(deskewed_depth));
          },
          Unlocked())
      .def(
          "deskew_pyramid",
          [](Backend& self, const Pyramid& source, int level, std::array<float, 3> times,
             std::array<float, 6> v, const Pyramid& target, int levels) {
            self.deskew_pyramid(source.level(level), shutter_of(target.camera, times, v), target,
                                levels);
          },
          Unlocked())
      .def(
          "pyramid_of_image",
          [](Backend& self, Address color, Address depth, const Pyramid& pyramid, int levels) {
            self.pyramid_of_image(image_at(color, depth), pyramid, levels);
          },
          Unlocked())
      .def(
          "pyramid_of_render",
          [](Backend& self, Address render, float min_silhouette, const Pyramid& pyramid,
             int levels) {
            self.pyramid_of_render(floats(render), min_silhouette, pyramid, levels);
          },
          Unlocked())
      .def("add_surface", &Backend::add_surface, Unlocked())
      .def(
          "align", [](Backend& self, alignment::Task& task) { task.run(self); }, Unlocked())
      .def(
          "start_alignment",
          [](Backend& self, alignment::Task& task, Address state) { task.start(self, state); },
          Unlocked())
      .def(
          "add_uncertainty",
          [](Backend& self, alignment::Task& task) { task.add_uncertainty(self); }, Unlocked());
}

}  // namespace

PYBIND11_MODULE(_native, module) {
  bind_values(module);
  se3::bind(module);
  grid::bind(module);
  descriptors::bind(module);
  bind_rasterizer(module);
  bind_backend(module);
  alignment::bind(module);
  estimation::bind(module);
  free_space::bind(module);
  surfaces::bind(module);
  module.def("cpu_targets", &cpu_targets);
  module.def("cpu_backend", &make_cpu_backend);
  module.def("cuda_problem", &cuda_problem);
  module.def("cuda_backend", &make_cuda_backend);
  module.def(
      "cuda_copy",
      [](Address to, Address from, size_t bytes, int device, uintptr_t stream) {
        cuda_copy(floats(to), floats(from), bytes, device, stream);
      },
      Unlocked());
}
