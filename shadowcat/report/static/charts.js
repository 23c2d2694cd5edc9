// A chart on the page: its legend, its drawing, the row under the pointer, and its numbers.
"use strict";

// Expressions are interpreted and no style is added, so a strict content security policy holds.
const EMBEDDING = {
  mode: "vega-lite",
  renderer: "svg",
  ast: true,
  actions: false,
  defaultStyle: false,
  tooltip: false,
  hover: false,
};

class ChartView {
  /** `numbered` is false if the chapter itself shows the chart's table. */
  constructor(chart, contents, numbered) {
    this.chart = chart;
    this.colours = contents.colours;
    this.legend = element("div", { className: "legend" });
    this.drawing = element("div", { className: "drawing", ariaHidden: "true" });
    this.ring = element("div", { className: "ring", hidden: true });
    this.tip = element("div", { className: "tip", hidden: true, role: "status" });
    const ariaLabel = `Chart: ${chart.title}. The arrow keys move from point to point.`;
    const properties = { className: "plot", tabIndex: 0, role: "group", ariaLabel };
    this.plot = element("div", properties, this.drawing, this.ring, this.tip);
    this.plot.onpointermove = this.plot.onpointerdown = (event) => this.point(this.nearest(event));
    this.plot.onpointerleave = (event) => event.pointerType === "touch" || this.point(null);
    this.plot.onblur = () => this.point(null);
    this.plot.onkeydown = (event) => this.step(event);
    const caption = element("figcaption", {}, chart.title);
    this.node = element("figure", { className: chart.size }, caption, this.legend, this.plot);
    if (numbered) {
      this.numbers = new TableView(chart.title, contents.paging);
      const details = element("details", {}, element("summary", {}, "Numbers"), this.numbers.node);
      details.ontoggle = () => this.node.classList.toggle("opened", details.open);
      this.node.append(details);
    }
    this.drawn = Promise.resolve();
    new ResizeObserver(() => this.plot.clientWidth !== this.width && this.redraw()).observe(
      this.plot,
    );
  }

  show(columns, rows) {
    this.columns = columns;
    this.visible = columns.filter((column) => !this.chart.hidden.includes(column.name));
    this.rows = rows;
    this.numbers?.show(this.visible, rows);
    this.redraw();
  }

  /** One drawing at a time, and only the latest of those that wait. */
  redraw() {
    this.width = this.plot.clientWidth;
    const turn = (this.turn = {});
    this.node.ariaBusy = "true";
    this.drawn = this.drawn
      .then(async () => {
        await new Promise((resolve) => setTimeout(resolve));
        if (turn !== this.turn) return;
        if (this.width) await this.draw();
        if (turn === this.turn) this.node.ariaBusy = null;
      })
      .catch(reportError);
  }

  async draw() {
    const { specification, legend, places } = specify(
      this.chart,
      this.columns,
      this.rows,
      this.width,
      this.colours,
    );
    this.point(null);
    this.view?.finalize();
    this.places = [];
    this.explain(legend);
    if (!places.length || !window.vegaEmbed) {
      const why = places.length
        ? "This page was written without its library of charts."
        : "Nothing to draw.";
      return this.drawing.replaceChildren(element("p", {}, why));
    }
    ({ view: this.view } = await vegaEmbed(this.drawing, specification, EMBEDDING));
    const pixel = (side, at) => {
      const scale = this.view.scale(side);
      const offset =
        this.view.origin()[at] + specification.padding + (scale.bandwidth?.() ?? 0) / 2;
      return (place) => offset + scale(place[side]);
    };
    const [left, top] = ["x", "y"].map(pixel);
    this.places = places.map((place) => ({ row: place.row, left: left(place), top: top(place) }));
    this.stops = [...new Map(this.places.map((place) => [place.row, place])).values()];
    this.stops.sort((one, other) => one.row - other.row);
  }

  /** Of the entries with one label, the first is shown. */
  explain(legend) {
    const firsts = legend.filter(
      (entry, at) => legend.findIndex((other) => other.label === entry.label) === at,
    );
    this.legend.replaceChildren(
      ...firsts.map(({ label, kind, dashed, colour }) => {
        const swatch = element("i", { className: dashed ? `${kind} dashed` : kind });
        swatch.style.color = paint(colour);
        return element("span", {}, swatch, label);
      }),
    );
  }

  nearest(event) {
    const box = this.plot.getBoundingClientRect();
    const distance = ({ left, top }) =>
      Math.hypot(box.left + left - event.clientX, box.top + top - event.clientY);
    return this.places?.reduce(
      (best, place) => (best && distance(best) <= distance(place) ? best : place),
      null,
    );
  }

  step(event) {
    if (event.key === "Escape") return this.point(null);
    const moves = {
      ArrowRight: 1,
      ArrowDown: 1,
      ArrowLeft: -1,
      ArrowUp: -1,
      Home: -Infinity,
      End: Infinity,
    };
    if (!(event.key in moves) || !this.places?.length) return;
    event.preventDefault();
    const at = this.stops.findIndex((place) => place.row === this.pointed?.row) + moves[event.key];
    this.point(this.stops[Math.max(0, Math.min(at, this.stops.length - 1))]);
  }

  point(place) {
    this.pointed = place;
    this.ring.hidden = this.tip.hidden = !place;
    if (!place) return;
    const filled = this.visible.filter((column) => cell(column, place.row) !== "");
    this.tip.replaceChildren(
      ...filled.map((column) =>
        element("div", {}, element("span", {}, `${column.heading}: `), cell(column, place.row)),
      ),
    );
    Object.assign(this.ring.style, { left: `${place.left}px`, top: `${place.top}px` });
    const width = this.tip.offsetWidth;
    const left =
      place.left + width + 12 < this.width ? place.left + 12 : Math.max(0, place.left - width - 12);
    const top = Math.max(
      0,
      Math.min(place.top + 12, this.plot.clientHeight - this.tip.offsetHeight),
    );
    Object.assign(this.tip.style, { left: `${left}px`, top: `${top}px` });
  }
}
