// Draws the charts and the map from the page's data, and saves each as SVG or CSV.
"use strict";

const { sections, film } = JSON.parse(document.getElementById("data").textContent);
const COLOURS = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#56b4e9", "#555555"]; // Okabe and Ito
const DASHES = ["solid", "dash", "dot", "dashdot"];
const CONFIG = { displayModeBar: false, responsive: true };
const FRAME_MS = 200;

/** Plotly reads tags in a name. */
const asText = (name) => name.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");

/** Text that a spreadsheet would take for a formula gets a leading apostrophe. */
function csvCell(value) {
  if (typeof value !== "string") return value ?? "";
  const text = /^\s*[=+\-@]/.test(value) ? `'${value}` : value;
  return /[",;\t\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

function save(name, type, text) {
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([text], { type }));
  link.download = name;
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60000);
}

function offerExports(figure, title, rows) {
  const plot = figure.querySelector(".plot");
  const stem = title.toLowerCase().replace(/[^a-z0-9]+/g, "-");
  figure.querySelector(".csv").onclick = () =>
    save(`${stem}.csv`, "text/csv", "\ufeff" + rows().map((row) => row.map(csvCell).join(",") + "\n").join(""));
  figure.querySelector(".svg").onclick = async () => {
    const size = { width: plot.clientWidth, height: plot.clientHeight };
    save(`${stem}.svg`, "image/svg+xml", await Plotly.toImage(plot, { format: "svg", imageDataOnly: true, ...size }));
  };
}

function layout(x, y, legend) {
  const axis = (text) => ({
    title: { text, standoff: 6 }, automargin: true, showline: true, zeroline: false, ticks: "outside",
    linecolor: "#8a94a1", gridcolor: "#eef1f4",
  });
  return {
    xaxis: axis(x), yaxis: axis(y), showlegend: legend, margin: { l: 50, r: 10, t: 10, b: 40 },
    font: { family: "Helvetica, Arial, sans-serif", size: 12, color: "#1c2430" },
    legend: { orientation: "h", x: 0, y: 1.01, yanchor: "bottom" },
  };
}

function trace(series, place) {
  const number = series.colour ?? place, color = COLOURS[number % COLOURS.length];
  const marks = {
    line: { mode: series.x.length > 1 ? "lines" : "markers", line: { color, dash: DASHES[number % DASHES.length] } },
    dots: { mode: "markers", marker: { color, size: 5, opacity: 0.6 } },
    bar: { type: "bar", error_y: { array: series.ci95, color: "#1c2430", thickness: 1.2 } },
    swarm: {
      type: "box", boxpoints: "all", pointpos: 0, jitter: 0.8, hoveron: "points",
      fillcolor: "transparent", line: { color: "transparent" }, marker: { color, size: 8, opacity: 0.8 },
    },
  };
  return { name: asText(series.name), x: series.x, y: series.y, marker: { color }, ...marks[series.mark] };
}

function drawChart(figure, chart) {
  const [first] = chart.series, intervals = chart.series.some((series) => series.ci95);
  const frame = layout(chart.x, chart.y, first.mark === "bar" ? !!chart.grouped : !!first.name);
  Object.assign(frame, { barmode: chart.grouped ? "group" : "overlay", boxmode: "group" });
  if (chart.log_x) Object.assign(frame.xaxis, { type: "log", dtick: "D2", tickformat: "~g" });
  if (chart.from_zero) frame.yaxis.rangemode = "tozero";
  if (chart.x === "round" && chart.series.every((series) => series.x.length < 8)) frame.xaxis.dtick = 1;
  Plotly.newPlot(figure.querySelector(".plot"), chart.series.map(trace), frame, CONFIG);
  offerExports(figure, chart.title, () => [
    ["series", chart.x, chart.y, ...(intervals ? ["ci95"] : [])],
    ...chart.series.flatMap((series) =>
      series.x.map((x, at) => [series.name || chart.title, x, series.y[at], ...(intervals ? [series.ci95[at]] : [])])),
  ]);
}

function mapTraces(frame) {
  const lines = (name, segments, line) => ({
    name, line, mode: "lines", hoverinfo: "skip",
    x: [null, ...segments.flatMap(([x0, , x1]) => [x0, x1, null])],
    y: [null, ...segments.flatMap(([, y0, , y1]) => [y0, y1, null])],
  });
  const dots = (name, places, marker) => ({
    name, marker, mode: "markers", x: places.map(([x]) => x), y: places.map(([, y]) => y),
  });
  const nodes = (name, chosen, marker) => {
    const own = frame.nodes.map((_, at) => at).filter(chosen);
    const text = own.map((at) => `${film.kinds[at]}, ${film.natures[at]}`);
    return { ...dots(name, own.map((at) => frame.nodes[at]), marker), text, hoverinfo: "text" };
  };
  const kind = (name, symbol, color) => nodes(name, (at) => film.kinds[at] === name, { symbol, color, size: 13 });
  return [
    lines("offloaded task", frame.links, { color: "#9cc3e0", width: 1 }),
    lines("group", frame.groups, { color: COLOURS[3], width: 2, dash: "dot" }),
    dots("vehicle", frame.vehicles, { color: "#555555", size: 5 }),
    kind("RSU", "square", COLOURS[0]),
    kind("UAV", "triangle-up", COLOURS[1]),
    kind("UGV", "diamond", COLOURS[2]),
    nodes("not honest", (at) => film.natures[at] !== "honest", { symbol: "circle-open", color: COLOURS[4], size: 25 }),
  ];
}

function drawMap(figure) {
  const [plot, slider, clock, button] = [".plot", "input", "output", ".play"].map((part) => figure.querySelector(part));
  const frame = layout("east (m)", "north (m)", true);
  const places = film.frames.flatMap((one) => [...one.vehicles, ...one.nodes]);
  [frame.xaxis, frame.yaxis].forEach((axis, at) => {
    const [low, high] = [Math.min, Math.max].map((pick) => places.reduce((best, place) => pick(best, place[at]), places[0][at]));
    const margin = 40 + (high - low) / 30;
    axis.range = [low - margin, high + margin];
  });
  frame.yaxis.scaleanchor = "x";
  const show = () => {
    const now = film.frames[slider.value];
    clock.textContent = `${now.time_s.toFixed(1)} s`;
    Plotly.react(plot, mapTraces(now), frame, CONFIG);
  };
  const step = () => {
    slider.value = (slider.valueAsNumber + 1) % film.frames.length;
    show();
  };
  let timer;
  button.onclick = () => {
    timer = timer ? clearInterval(timer) : setInterval(step, FRAME_MS);
    button.textContent = timer ? "Pause" : "Play";
  };
  slider.oninput = show;
  show();
  offerExports(figure, "map", () => [
    ["time_s", "what", "true_type", "x_m", "y_m", "to_x_m", "to_y_m"],
    ...film.frames.flatMap(({ time_s, vehicles, nodes, links, groups }) => [
      ...vehicles.map((place) => [time_s, "vehicle", "", ...place, "", ""]),
      ...nodes.map((place, at) => [time_s, film.kinds[at], film.natures[at], ...place, "", ""]),
      ...links.map((ends) => [time_s, "link", "", ...ends]),
      ...groups.map((ends) => [time_s, "group", "", ...ends]),
    ]),
  ]);
}

const figures = document.querySelectorAll("figure.chart");
sections.flatMap((section) => section.charts).forEach((chart, at) => drawChart(figures[at], chart));
if (film) drawMap(document.getElementById("map"));
