// Between them, these call every method of a back end. Each returns what its calls wrote.
#pragma once

#include <map>

#include "common/backend.h"
#include "inputs.h"

namespace cbknn {

using Outputs = std::map<std::string, Floats>;

template <class Number>
Floats floats_of(const Number* values, size_t size) {
  return Floats(values, values + size);
}

struct Scene {
  std::vector<Floats> parameters, states;
  std::vector<Block> blocks;

  Scene(Inputs& inputs, int state_planes) {
    for (int count = inputs.hostile() ? inputs.whole(0, 3) : 2, first = 0; count > 0; --count) {
      const int size = kBlockAlignment * inputs.whole(1, 6);
      parameters.push_back(inputs.gaussians(size));
      states.emplace_back(size_t(state_planes) * size);
      float* state = count == 3 ? nullptr : states.back().data();
      blocks.push_back({parameters.back().data(), state, first, size, inputs.pose()});
      first += size;
    }
  }
};

inline Smoothing any_smoothing(Inputs& inputs) {
  const int kind = inputs.whole(0, 3);
  return {kind ? inputs.whole(1, 16) : 0, 0.2f, 0.3f, inputs.real(0, 1), bool(kind & 1), kind > 1};
}

// One rasterizer serves both scenes, so the second finds what the first left in scratch memory.
inline Outputs rasterize(Backend& backend, Inputs& inputs) {
  const Adam adam{5e-4f, 0.01f, 1e-3f, 0.05f, 0.02f, 0.05f, 0.5f, 400, 0.25f, 4};
  const auto rasterizer = backend.make_rasterizer();
  Outputs outputs;
  for (const Adam* step : {(const Adam*)nullptr, &adam}) {
    const Camera camera = inputs.camera();
    const Scene scene(inputs, step ? kAdamPlanes : kParameters);
    const Floats gradient = inputs.noise(kChannels * camera.pixels());
    Floats render(gradient.size());
    double pose[kPoseGradients];
    rasterizer->forward(scene.blocks, camera, any_smoothing(inputs), nullptr, true, render.data());
    rasterizer->backward(render.data(), gradient.data(), step, pose);
    const Smoothing smoothing = any_smoothing(inputs);
    rasterizer->set_guessing(true);
    rasterizer->forward(scene.blocks, camera, smoothing, nullptr, false, render.data());
    rasterizer->set_guessing(false);
    if (!rasterizer->guessed_enough())
      rasterizer->forward(scene.blocks, camera, smoothing, nullptr, false, render.data());
    outputs[step ? "render after Adam" : "render"] = render;
    outputs["pose gradient"] = floats_of(pose, kPoseGradients);
    if (!step && !scene.states.empty()) outputs["gradients"] = scene.states.back();
    const Cutoffs draft{1 / 32.0f, 0.05f};
    rasterizer->forward(scene.blocks, camera, smoothing, &draft, true, render.data());
    rasterizer->backward(render.data(), gradient.data(), step, pose);
    if (!step) outputs["draft"] = render;
    outputs["draft's pose gradient"] = floats_of(pose, kPoseGradients);
  }
  return outputs;
}

inline Outputs take_loss(Backend& backend, Inputs& inputs) {
  const Camera camera = inputs.camera();
  const Images target = inputs.images(camera);
  const Floats render = inputs.noise(kChannels * camera.pixels());
  Floats gradient(render.size());
  double sums[kLossSums];
  const Loss loss{0.6f, 1, 0.05f, 0.02f, 0.1f, {1, 0.9f, 1.1f}, 0.1f, false, 0.5f, 2, camera.width};
  backend.loss(render.data(), target.view(), camera.pixels(), loss, gradient.data(), sums);
  Floats exposed(render.size());
  backend.exposed_loss(render.data(), target.view(), camera.pixels(), loss,
                       {0.1, {900, 800, 700}, 0.3, 0.2, 4}, loss, exposed.data());
  return {{"loss gradient", gradient},
          {"exposed gradient", exposed},
          {"loss", floats_of(sums, kLossSums)}};
}

inline Outputs carve(Backend& backend, Inputs& inputs) {
  const Camera camera = inputs.camera(), old_camera = inputs.camera();
  const Floats depth = inputs.images(camera).depth;
  Floats old_depth = inputs.images(old_camera).depth;
  const Scene scene(inputs, 0);
  const Margin margin{0.02f, 0.01f};
  const float gaussians = backend.carve_gaussians(scene.blocks, camera, depth.data(), margin);
  const float pixels = backend.carve_depth(old_depth.data(), old_camera, inputs.pose(), camera,
                                           depth.data(), margin);
  return {{"carved", {gaussians, pixels}}, {"carved depth", old_depth}};
}

inline Outputs bin_depth(Backend& backend, Inputs& inputs) {
  const Camera camera = inputs.camera();
  const int factor = inputs.whole(1, std::min({camera.width, camera.height, 7}));
  const int width = camera.width / factor, height = camera.height / factor;
  Floats binned(width * height);
  backend.bin_depth(inputs.images(camera).depth.data(), camera.width, factor, 0.2f, 6,
                    binned.data(), width, height);
  return {{"binned depth", binned}};
}

inline Outputs deskew(Backend& backend, Inputs& inputs) {
  const Camera camera = inputs.camera();
  if (camera.width < 2 || camera.height < 2) return {};
  const Images before = inputs.images(camera);
  Images after = before;
  Shutter shutter{0.03f, 0.03f, 0.01f, {0.3f, -0.2f, 0.1f, 0.5f, -1, 0.4f}};
  inputs.spoil(shutter.velocity, 6, 0.1f);
  backend.deskew(before.view(), camera, shutter, after.color.data(), after.depth.data());
  return {{"deskewed colour", floats_of(after.color.data(), after.color.size())},
          {"deskewed depth", after.depth}};
}

struct OwnedPyramid {
  Floats texels, surface;
  Pyramid view;

  OwnedPyramid(const Camera& camera, int levels) {
    int pixels = 0;
    for (Camera level = camera; levels-- > 0; level = level.halved()) pixels += level.pixels();
    texels.resize(2 * pixels), surface.resize(kSurfacePlanes * pixels);
    view = {texels.data(), surface.data(), camera};
  }
};

inline Floats render_of(const Images& images) {
  Floats render;
  for (const uint8_t value : images.color) render.push_back(value / 255.0f);
  render.insert(render.end(), images.depth.begin(), images.depth.end());
  render.insert(render.end(), images.depth.size(), 1.0f);
  return render;
}

inline Alignment start_of_alignment(Inputs& inputs) {
  Alignment alignment{};
  const Pose start = inputs.pose(), prior = inputs.pose();
  for (int row = 0; row < 3; ++row) {
    std::copy_n(start.m[row], 4, alignment.T_camera_world[row]);
    std::copy_n(prior.m[row], 4, alignment.T_prior[row]);
  }
  std::fill_n(alignment.prior_information, 6, 100.0);
  alignment.with_uncertainty = true;
  std::fill_n(alignment.gain, kMaxReferences, 1.0f);
  return alignment;
}

inline Outputs align(Backend& backend, Inputs& inputs) {
  Camera camera = inputs.camera();
  if (!inputs.whole(0, 3)) {  // fine enough to be thinned
    const int width = inputs.whole(64, 75), height = inputs.whole(64, 67);
    camera = {200, 200, width / 2.0f, height / 2.0f, width, height};
  }
  const int levels = std::min(camera.width, camera.height) > 1 ? 2 : 1;
  OwnedPyramid image(camera, levels), reference(camera, levels);
  Floats render = render_of(inputs.images(camera));
  inputs.spoil(render.data(), render.size(), inputs.real(-0.05f, 0.05f));
  backend.pyramid_of_image(inputs.images(camera).view(), image.view, levels);
  backend.pyramid_of_render(render.data(), 0.5f, reference.view, levels);
  backend.add_surface(reference.view, 0, levels);

  const Pose T_world_reference = inputs.pose();
  Alignment result = start_of_alignment(inputs);
  const std::vector<Stage> stages{
      {levels - 1, 2, {1, 0}}, {0, 2, {1, 0.5f}}, {0, 0, {0, 1}, inputs.whole(0, 3), 4}};
  backend.align(image.view, {2, {reference.view, T_world_reference}}, stages,
                {0.03f, 0.01f, 0.1f, 0.005f}, result);
  Floats pose;
  for (const auto& row : result.T_camera_world) pose.insert(pose.end(), row, row + 4);
  return {{"texels", image.texels}, {"surface", reference.surface}, {"aligned pose", pose}};
}

inline Outputs deskew_pyramid(Backend& backend, Inputs& inputs) {
  const Camera camera = inputs.camera();
  if (camera.width < 2 || camera.height < 2) return {};
  OwnedPyramid before(camera, 2), after(camera, 2);
  Shutter shutter{0.03f, 0.03f, 0.01f, {0.3f, -0.2f, 0.1f, 0.5f, -1, 0.4f}};
  inputs.spoil(shutter.velocity, 6, 0.1f);
  backend.pyramid_of_image(inputs.images(camera).view(), before.view, 2);
  backend.deskew_pyramid(before.view, shutter, after.view, 2);
  return {{"deskewed texels", after.texels}};
}

inline Outputs exercise(Backend& backend, int seed, bool hostile) {
  Outputs outputs;
  Inputs inputs(seed, hostile);
  backend.set_stream(0);
  for (const auto run : {rasterize, take_loss, carve, bin_depth, deskew, align, deskew_pyramid})
    outputs.merge(run(backend, inputs));
  return outputs;
}

}  // namespace cbknn
