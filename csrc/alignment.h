// One dense alignment, as alignment/aligner.py asks for it and reads it.
#pragma once

#include <pybind11/stl.h>

#include <cstring>
#include <numeric>
#include <optional>

#include "arrays.h"
#include "common/backend.h"
#include "se3.h"

namespace cbknn::alignment {

namespace py = pybind11;
using dense::Array, dense::Matrix4, dense::Matrix6, dense::Vector6, dense::view;

inline Matrix4 inverted(const Matrix4& pose) {
  Matrix4 result;
  se3::inverse(pose.data(), result.data());
  return result;
}

template <class Number>
void write_pose(const Matrix4& pose, Number (&to)[3][4]) {
  for (int k = 0; k < 12; ++k) to[k / 4][k % 4] = Number(pose(k / 4, k % 4));
}

// It is solved about the start, which keeps single precision exact however large the map is.
class Task {
 public:
  using Placed = std::tuple<Pyramid, Array, int, float>;  // T_world_reference, level shift, weight
  using Prior = std::pair<Array, std::array<double, 6>>;  // T_world_camera, information
  using Exposures = std::vector<std::pair<float, float>>;

  Task(const Pyramid& image, const std::vector<Placed>& references, const Array& T_world_start,
       const std::vector<std::pair<int, int>>& stages, std::pair<int, int> band, const Noise& noise,
       const std::optional<Prior>& prior, const std::optional<Exposures>& exposures)
      : image_(image), noise_(noise), T_world_start_(view<Matrix4>(T_world_start)) {
    if (references.size() > kMaxReferences) throw std::invalid_argument("too many references");
    if (exposures && exposures->size() != references.size())
      throw std::invalid_argument("each reference needs a gain and an offset");
    if (!(0 <= band.first && band.first < band.second && band.second <= 64))
      throw std::invalid_argument("no such band");
    if (stages.empty()) throw std::invalid_argument("an alignment needs a stage");

    const Matrix4 T_start_world = inverted(T_world_start_);
    Stage stage{0, 0, {}, band.first, band.second};
    for (const auto& [pyramid, T_world_reference, level_shift, weight] : references) {
      const size_t k = references_.size();
      references_.push_back({pyramid, {}, level_shift});
      write_pose(T_start_world * view<Matrix4>(T_world_reference),
                 references_[k].T_world_reference.m);
      stage.weights[k] = weight;
      std::tie(state_.gain[k], state_.offset[k]) =
          exposures ? (*exposures)[k] : std::pair(1.f, 0.f);
    }
    for (const auto& each : stages) {
      std::tie(stage.level, stage.iterations) = each;
      stages_.push_back(stage);
    }
    write_pose(Matrix4::Identity(), state_.T_camera_world);
    if (!prior) return;
    write_pose(inverted(T_start_world * view<Matrix4>(prior->first)), state_.T_prior);
    std::copy(prior->second.begin(), prior->second.end(), state_.prior_information);
  }

  void run(Backend& backend) { backend.align(image_, references_, stages_, noise_, state_); }

  // Without waiting, and with the uncertainty. `read` takes the answer from a copy of `memory`.
  void start(Backend& backend, uintptr_t memory) {
    state_.with_uncertainty = true;
    backend.start_alignment(image_, references_, stages_, noise_, state_,
                            reinterpret_cast<void*>(memory));
  }
  void read(uintptr_t copy) { state_ = *reinterpret_cast<const Alignment*>(copy); }

  // T_world_camera, the information, the gradient, each reference's statistics and its exposure.
  py::tuple result() const {
    // Sums that overflowed show nothing, like images that do not overlap.
    const Alignment nothing{}, &sums = overflowed() ? nothing : state_;
    Matrix4 T_camera_start = Matrix4::Identity();
    std::memcpy(T_camera_start.data(), state_.T_camera_world, sizeof state_.T_camera_world);
    py::list stats, exposures;
    for (size_t k = 0; k < references_.size(); ++k) {
      const Reference& reference = references_[k];
      py::tuple row(1 + kStats);
      row[0] = reference.pyramid.level(stages_.back().level + reference.level_shift).samples();
      for (int i = 0; i < kStats; ++i) row[1 + i] = sums.stats[k][i];
      stats.append(row);
      exposures.append(py::make_tuple(state_.gain[k], state_.offset[k]));
    }
    Matrix6 information;
    Vector6 gradient;
    for (int i = 0; i < 6; ++i) {
      std::copy_n(sums.information[i], 6, &information(i, 0));
      gradient[i] = -sums.gradient[i];
    }
    return py::make_tuple(Matrix4(T_world_start_ * inverted(T_camera_start)), information, gradient,
                          stats, exposures);
  }

  // After `run`: another pass over the images.
  void add_uncertainty(Backend& backend) {
    const Stage& last = stages_.back();
    Alignment found = state_;
    found.with_uncertainty = true;
    backend.align(image_, references_, {{last.level, 0, {}, last.band, last.bands}}, noise_, found);
    std::memcpy(state_.uncertainty, found.uncertainty, sizeof found.uncertainty);
  }

  // The noise in the information, and the scatter of the residuals' pulls.
  py::tuple uncertainty() const {
    const Stage& last = stages_.back();
    const auto total = [&, sound = !overflowed()](int part, double factor) {
      Matrix6 matrix = Matrix6::Zero();
      for (int i = 0, entry = 0; sound && i < 6; ++i)
        for (int j = i; j < 6; ++j, ++entry) {
          double sum = 0;
          for (size_t k = 0; k < references_.size(); ++k)
            sum += last.weights[k] * state_.uncertainty[k][part][entry];
          matrix(i, j) = matrix(j, i) = std::isfinite(sum) ? factor * sum : 0;
        }
      return matrix;
    };
    // Several references meet the same image, whose errors they share.
    const double shared = std::accumulate(last.weights, last.weights + kMaxReferences, 0.0);
    return py::make_tuple(total(0, 1), total(1, shared));
  }

 private:
  bool overflowed() const {
    double sum = std::accumulate(state_.gradient, state_.gradient + 6, 0.0);
    for (const auto& row : state_.information) sum = std::accumulate(row, row + 6, sum);
    for (const auto& row : state_.stats) sum = std::accumulate(row, row + kStats, sum);
    return !std::isfinite(sum);
  }

  Pyramid image_;
  Noise noise_;
  Matrix4 T_world_start_;
  std::vector<Reference> references_;
  std::vector<Stage> stages_;
  Alignment state_{};
};

inline void bind(py::module_& module) {
  py::class_<Task>(module, "Alignment")
      .def(py::init<const Pyramid&, const std::vector<Task::Placed>&, const Array&,
                    const std::vector<std::pair<int, int>>&, std::pair<int, int>, const Noise&,
                    const std::optional<Task::Prior>&, const std::optional<Task::Exposures>&>())
      .def("read", &Task::read)
      .def("result", &Task::result)
      .def("uncertainty", &Task::uncertainty);
}

}  // namespace cbknn::alignment
