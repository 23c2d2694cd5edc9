// Turns a chart, as charts.py describes it, into a Vega-Lite specification.
// Vega sees only fields that are named here, and numbers. Labels are data that it looks up by
// number, so no user's text is ever part of an expression.
"use strict";

const PALETTE = ["blue", "orange", "green", "red", "purple", "teal", "brown", "pink"];
const paint = (colour) => `var(--${colour})`;
const named = (columns, name) => columns.find((column) => column.name === name);
const LOOK = {
  aria: false,
  background: null,
  font: "system-ui, sans-serif",
  view: { stroke: null },
  axis: {
    domainColor: paint("grey"),
    tickColor: paint("grey"),
    gridColor: paint("edge"),
    labelColor: paint("soft"),
    titleColor: paint("soft"),
    labelFontSize: 11,
    titleFontSize: 12,
    titleFontWeight: "normal",
  },
};

/** The places that a mark draws, each with the row that it stands for. */
function placesOf(mark, chart, columns, rows) {
  const [x0, x1] = mark.x_range ?? [];
  const [y0, y1] = mark.y_range ?? [];
  const names = {
    x: mark.x || chart.x,
    y: mark.y,
    x0,
    x1,
    y0,
    y1,
    error: mark.y_error,
    size: mark.size,
    by: mark.by,
    each: mark.each,
  };
  const fields = Object.entries(names).filter(([, name]) => name);
  const sources = fields.map(([field, name]) => [field, named(columns, name).values]);
  const only = mark.only && named(columns, mark.only);
  const text = mark.text && named(columns, mark.text);
  return rows
    .filter((row) => !only || cell(only, row) === "yes")
    .map((row) => {
      const place = { row, text: text ? cell(text, row).split("\n") : "" };
      for (const [field, values] of sources) {
        place[field] = Number.isFinite(values[row]) ? values[row] : null;
      }
      if (place.error != null)
        Object.assign(place, { y0: place.y - place.error, y1: place.y + place.error });
      return place;
    })
    .filter((place) => place.x !== null && place.y !== null);
}

/** Gives each place its colour, and returns the mark's entries in the legend. */
function colourPlaces(mark, places, columns, most) {
  const entry = (label, colour) => ({ label, colour, kind: mark.kind, dashed: mark.dashed });
  const column = mark.by && named(columns, mark.by);
  const series = column ? [...new Set(column.values)].filter((value) => value !== null) : [];
  if (column?.kind === "number") series.sort((one, other) => one - other);
  mark.crowded = series.length > most;
  const apart = column && !mark.crowded;
  for (const place of places) {
    place.colour = paint(apart ? (PALETTE[series.indexOf(place.by)] ?? "grey") : mark.colour);
    place.line = `${place.by} ${place.each}`;
  }
  if (!apart) return mark.label && places.length ? [entry(mark.label, mark.colour)] : [];
  const prefix = column.kind === "number" ? `${column.heading} ` : "";
  const drawn = new Set(places.map((place) => place.by));
  return series.flatMap((value, at) =>
    drawn.has(value)
      ? [entry(prefix + cell(column, column.values.indexOf(value)), PALETTE[at])]
      : [],
  );
}

/** A label as lines of so many letters. One that is too long loses its middle, since ends differ. */
function wrapped(label, letters) {
  const lines = label.match(
    new RegExp(`\\S.{0,${letters - 1}}(?=\\s|$)|\\S{1,${letters}}`, "gsu"),
  ) ?? [""];
  return lines.length > 3 ? [lines[0], "…", lines.at(-1)] : lines;
}

/** The scale and axis of "x" or "y", which all layers share. */
function channelOf(side, column, axis, layers, room) {
  const title = axis.label || column.heading;
  const ticks = Math.max(2, Math.round(room / (side === "x" ? 80 : 45)));
  if (column.kind === "text") {
    const look = {
      title: axis.label || null,
      labelExpr: `${side}_labels[datum.value]`,
      ticks: false,
      domain: false,
      labelPadding: 6,
      labelOverlap: side === "x" && "greedy",
      labelSeparation: 8,
      labelAngle: 0,
      labelLimit: 0,
      labelLineHeight: 12,
    };
    if (side === "y") look.labelOffset = { expr: "-6 * (length(y_labels[datum.value]) - 1)" };
    const scale = { type: "band", paddingInner: 0.12 };
    return { type: "ordinal", scale, axis: axis.hidden ? null : look };
  }
  const scale = { zero: false, nice: side === "y" };
  if (axis.low !== null) scale.domainMin = axis.low;
  if (axis.high !== null) scale.domainMax = axis.high;
  if (axis.low === null && axis.high === null) scale.padding = side === "x" ? 10 : undefined;
  const look = {
    title,
    titleLimit: room,
    tickCount: ticks,
    labelOverlap: true,
    grid: side === "y",
  };
  if (column.kind === "time") {
    const format = {
      hours: "%H:%M",
      minutes: "%H:%M",
      seconds: "%H:%M:%S",
      date: "%b %d",
      week: "%b %d",
    };
    return { type: "temporal", scale: { type: "utc" }, axis: { ...look, format, labelSeparation: 8 } };
  }
  const whole = layers.every(({ places }) =>
    places.every((place) => Number.isInteger(place[side])),
  );
  if (whole) look.labelExpr = "datum.value % 1 ? '' : datum.label";
  if (whole) Object.assign(look, { tickMinStep: 1, format: ",d" });
  if (axis.log) scale.type = "log";
  return { type: "quantitative", scale, axis: axis.hidden ? null : look };
}

function sized(range) {
  return { field: "size", type: "quantitative", scale: { range, zero: true }, legend: null };
}

function lineLayers({ mark, layer, up }) {
  const detail = { field: "line", type: "nominal" };
  const look = {
    type: "line",
    strokeWidth: mark.crowded || mark.each ? 1 : 1.8,
    opacity: mark.crowded ? 0.45 : 1,
    strokeDash: mark.dashed ? [5, 4] : [1, 0],
    interpolate: mark.kind === "steps" ? "step-after" : "linear",
  };
  return [up && layer({ type: "area", opacity: 0.16 }, { ...up, detail }), layer(look, { detail })];
}

function pointLayers({ mark, places, layer, across, up }) {
  const many = places.length > 300;
  const dot = {
    type: "point",
    filled: !mark.dashed,
    size: many ? 14 : 42,
    opacity: many ? 0.6 : 1,
  };
  const bar = { type: "rule", opacity: 0.55, strokeWidth: 1.5 };
  const errorBars = [across, up].map((ends) => ends && layer(bar, ends));
  return [...errorBars, layer(dot, mark.size ? { size: sized([6, 160]) } : {})];
}

function barLayers({ layer, across, up, lying }) {
  if (lying) return [layer({ type: "bar" }, across || { x2: { datum: 0 } })];
  const look = across
    ? { type: "rect", stroke: paint("paper"), strokeWidth: 0.6 }
    : { type: "bar" };
  return [layer(look, { ...across, ...(up || { y2: { datum: 0 } }) })];
}

function textLayers({ mark, layer }) {
  const beside = mark.kind === "points" ? { dx: 7, dy: -7, align: "left" } : {};
  const centred = { expr: "-6.5 * (length(datum.text) - 1)" };
  const look = { type: "text", fontSize: 11, lineHeight: 13, dy: centred, ...beside };
  const halo = { stroke: paint("paper"), strokeWidth: 5, strokeJoin: "round" };
  const words = { text: { field: "text" }, color: { value: paint("ink") } };
  return [mark.kind === "text" && layer({ ...look, ...halo }, words), layer(look, words)];
}

/** For each kind of mark, what makes its layers. `across` and `up` are its ranges, if it has any. */
const KINDS = {
  line: lineLayers,
  steps: lineLayers,
  points: pointLayers,
  bars: barLayers,
  area: ({ layer, up }) => [
    layer({ type: "area", interpolate: "step", opacity: 0.85 }, up || { y2: { datum: 0 } }),
  ],
  cells: ({ mark, layer }) => [
    layer({ type: "rect" }, mark.size ? { opacity: sized([0.05, 0.6]) } : {}),
  ],
  segments: ({ mark, layer, across, up }) => [
    layer(
      { type: "rule", opacity: 0.5 },
      { ...across, ...up, ...(mark.size && { size: sized([0.5, 14]) }) },
    ),
  ],
  text: () => [],
};

/** The Vega-Lite layers of one mark. */
function layersOf({ mark, places }, channels, clip) {
  const on = (side, field = side) => ({ ...channels[side], field, stack: null });
  const color = { field: "colour", type: "nominal", scale: null };
  const layer = (look, encoding) => ({
    data: { values: places.map((place) => ({ ...place })) },
    mark: { clip, ...look },
    encoding: { x: on("x"), y: on("y"), color, ...encoding },
  });
  const has = (field) => places.some((place) => place[field] != null);
  const across = has("x0") && { x: on("x", "x0"), x2: { field: "x1" } };
  const up = has("y0") && { y: on("y", "y0"), y2: { field: "y1" } };
  const parts = { mark, places, layer, across, up, lying: channels.y.type === "ordinal" };
  return [...KINDS[mark.kind](parts), ...(mark.text ? textLayers(parts) : [])].filter(Boolean);
}

function guideLayer(guide, channels) {
  return {
    data: { values: [{ at: guide.value }] },
    mark: { type: "rule", color: paint(guide.colour), strokeDash: [5, 4], strokeWidth: 1.3 },
    encoding: { [guide.axis]: { ...channels[guide.axis], field: "at" } },
  };
}

function isBeyond(places, side, axis) {
  const outside = (value) =>
    value != null && (value < (axis.low ?? -Infinity) || value > (axis.high ?? Infinity));
  return places.some((place) =>
    [side, `${side}0`, `${side}1`].some((field) => outside(place[field])),
  );
}

/** Labels on the y axis each need their own room. */
function heightOf(chart, places, labels) {
  if (!labels.length) return chart.size === "small" ? 150 : 250;
  const lines = labels.reduce((most, label) => Math.max(most, label.length), 1);
  const rows = new Set(places.map((place) => place.y)).size;
  return Math.min((9 + 12 * lines) * rows, 2400) + 45;
}

/** The specification, the entries of the legend, and the places that can be pointed at. */
function specify(chart, columns, rows, width, mostColours) {
  const layers = chart.marks.map((mark) => ({
    mark,
    places: placesOf(mark, chart, columns, rows),
  }));
  const legend = layers.flatMap(({ mark, places }) =>
    colourPlaces(mark, places, columns, mostColours),
  );
  for (const { label, colour } of chart.guides) {
    if (label) legend.push({ label, colour, kind: "line", dashed: true });
  }
  const places = layers.flatMap((layer) => layer.places);
  const sides = { x: named(columns, chart.x), y: named(columns, chart.marks[0].y) };
  const letters = { x: 16, y: Math.max(12, Math.floor((width * 0.45) / 6.5)) };
  const labels = (side) => (sides[side].labels ?? []).map((label) => wrapped(label, letters[side]));
  const height = heightOf(chart, places, labels("y"));
  const channels = {
    x: channelOf("x", sides.x, chart.axes.x, layers, width),
    y: channelOf("y", sides.y, chart.axes.y, layers, height - 30),
  };
  const clip = ["x", "y"].some((side) => isBeyond(places, side, chart.axes[side]));
  // Vega-Lite mistakes the ends of a scale of times, so guides that cannot be seen stretch it.
  const ends =
    sides.x.kind === "time"
      ? [chart.axes.x.low, chart.axes.x.high].filter((end) => end !== null)
      : [];
  const guides = [
    ...chart.guides,
    ...ends.map((value) => ({ value, axis: "x", colour: "unseen" })),
  ];
  const specification = {
    width,
    height,
    autosize: { type: "fit", contains: "padding" },
    padding: 4,
    config: LOOK,
    params: ["x", "y"].map((side) => ({ name: `${side}_labels`, value: labels(side) })),
    layer: [
      ...layers
        .filter((layer) => layer.places.length)
        .flatMap((layer) => layersOf(layer, channels, clip)),
      ...guides.map((guide) => guideLayer(guide, channels)),
    ],
  };
  return { specification, legend, places };
}
