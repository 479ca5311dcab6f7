// Fills the page from `run`, the data that the Python side wrote.

const HEADLINE = [
  ["ate_rmse_cm", "Trajectory error", 2, " cm"],
  ["fps", "Frames a second", 1, ""],
  ["psnr_db", "PSNR", 1, " dB"],
  ["ssim", "SSIM", 3, ""],
  ["depth_l1_cm", "Depth error", 2, " cm"],
  ["every_pixel_psnr_db", "PSNR, every pixel", 1, " dB"],
  ["every_pixel_ssim", "SSIM, every pixel", 3, ""],
  ["every_pixel_depth_l1_cm", "Depth error, full size", 2, " cm"],
  ["every_pixel_floaters_percent", "Floaters", 2, " %"],
  ["frames", "Frames", 0, ""],
];
const CAPTIONS = ["Camera", "Render", "Camera depth", "Rendered depth"];

const byId = (id) => document.getElementById(id);
const entry = (name, text) => html("div", {}, html("dt", {}, name), html("dd", {}, text));

function* flattened(values, prefix = "") {
  for (const [name, value] of Object.entries(values)) {
    if (value?.constructor === Object) yield* flattened(value, `${prefix}${name}.`);
    else yield [prefix + name, value];
  }
}

function formatted(value) {
  if (Array.isArray(value)) return value.map(formatted).join(", ");
  if (typeof value === "number" && !Number.isInteger(value)) return Number(value.toPrecision(5));
  return typeof value === "object" ? JSON.stringify(value) : value;
}

function exampleRow({time, psnr, images}) {
  const details = [` at ${time.toFixed(1)} s`, `, ${psnr.toFixed(1)} dB`, "", ""];
  return html("figure", {},
    ...images.map((src, n) => html("img", {src, alt: CAPTIONS[n]})),
    ...CAPTIONS.map((caption, n) => html("figcaption", {}, caption + details[n])));
}

function gridPlan({image, size: [width, height], view, path, resolution}) {
  const metres = view.slice(2).map((cells) => (cells * resolution).toFixed(1)).join(" m by ");
  return [
    svg("svg", {viewBox: view.join(" "), role: "img"},
      svg("image", {href: image, width, height}), svg("polyline", {class: "estimate", points: path.join(" ")})),
    html("p", {}, `${metres} m, with the camera's path. White is free, black occupied and grey unknown.`),
  ];
}

function showSection(id, present, content, otherwise) {
  byId(id).append(...(present ? content() : [html("p", {}, otherwise)]));
}

const times = [0, ...run.errors.map(([time]) => time), ...run.states.map(({end}) => end)];
const timeAxis = {range: extent(times), name: "time, s"};

document.title = `${run.title}: CB-KNN SLAM`;
byId("title").textContent = run.title;
for (const [key, name, digits, unit] of HEADLINE) {
  const value = run.metrics[key];
  if (Number.isFinite(value)) byId("headline").append(entry(name, value.toFixed(digits) + unit));
}
const scoredSize = run.metrics.working_resolution ?? run.metrics.resolution;
if (scoredSize) byId("examples").firstElementChild.append(`, scored at ${scoredSize.join("x")}`);
for (const [name, value] of flattened(run.metrics)) {
  byId("metrics").lastElementChild.append(entry(name, formatted(value)));
}
showSection("grid", run.grid, () => gridPlan(run.grid), "A map that is not levelled has no grid.");
showSection("trajectory", run.estimate.length, () => trajectoryChart(run.estimate, run.truth), "No frame has a pose.");
showSection("errors", run.errors.length, () => errorChart(run.errors, timeAxis), "There is no ground truth for these poses.");
showSection("states", run.states.length, () => stateChart(run.states, timeAxis), "Not recorded.");
showSection("stages", Object.keys(run.stages).length, () => stageChart(run.stages), "Not recorded.");
showSection("examples", run.examples.length, () => run.examples.map(exampleRow), "No view was scored.");
showMap(byId("map"), run.map);
