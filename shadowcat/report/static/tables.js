// Tables that sort, filter and page. A table is a list of columns, as columns.py writes them.
// Text only ever reaches the page through `element`, which makes text nodes of it.
"use strict";

const LONG_PAGE = 1000;
const PAPER_WIDTH = 680;
const collator = new Intl.Collator("en", { numeric: true });

function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const numberFormats = new Map();

function formatNumber(value, digits = 0) {
  if (!numberFormats.has(digits)) {
    const places = { minimumFractionDigits: digits, maximumFractionDigits: digits };
    const style = { useGrouping: "min2", signDisplay: "negative", roundingMode: "halfEven" };
    numberFormats.set(digits, new Intl.NumberFormat("en-US", { ...places, ...style }));
  }
  return numberFormats.get(digits).format(Number(value));
}

function cell(column, row) {
  const value = column.values[row];
  if (value === null) return "";
  if (column.kind === "text") return column.labels[value];
  if (column.kind === "time") return new Date(value).toISOString().slice(0, 19).replace("T", " ");
  return formatNumber(value, column.digits);
}

function linkedCell(column, row) {
  const href = column.links?.[row];
  return href ? element("a", { href }, cell(column, row)) : cell(column, row);
}

function allRows(columns) {
  return columns.length ? columns[0].values.map((_, row) => row) : [];
}

/** Blanks come last in either direction. */
function sortedRows(rows, column, direction) {
  const blank = (row) => column.values[row] === null || column.labels?.[column.values[row]] === "";
  const compare =
    column.kind === "text"
      ? (one, other) => collator.compare(cell(column, one), cell(column, other))
      : (one, other) => column.values[one] - column.values[other];
  const filled = rows.filter((row) => !blank(row)).sort((a, b) => direction * compare(a, b));
  return filled.concat(rows.filter(blank));
}

/** A query is text that some cell holds, or a comparison such as "exposure > 0.2". */
function matchingRows(rows, columns, query) {
  const wanted = query.trim().toLowerCase();
  if (!wanted) return rows;
  const [, heading, sign, bound] = wanted.match(/^(.+?)\s*(<=|>=|<|>|=)\s*(.+)$/) ?? [];
  const named = columns.find((column) => column.heading.toLowerCase() === heading);
  if (!named) {
    const holds = (column, row) => cell(column, row).toLowerCase().includes(wanted);
    return rows.filter((row) => columns.some((column) => holds(column, row)));
  }
  const difference = (text) =>
    named.kind === "number"
      ? Number(text.replaceAll(",", "").replace("∞", "Infinity")) -
        Number(bound.replaceAll(",", ""))
      : collator.compare(text.toLowerCase(), bound);
  const signs = { "-1": "<", 0: "=", 1: ">" };
  return rows.filter(
    (row) =>
      named.values[row] !== null && sign.includes(signs[Math.sign(difference(cell(named, row)))]),
  );
}

/** Short text stays on one line, and long text is given room to wrap. */
function cellClass(column) {
  if (column.kind !== "text") return column.kind;
  const longest = column.labels.reduce((most, label) => Math.max(most, label.length), 0);
  return longest <= 20 ? "text short" : "text long";
}

class TableView {
  constructor(name, paging) {
    this.paging = paging;
    this.filter = element("input", { type: "search", className: "filter", placeholder: "Filter" });
    this.filter.ariaLabel = `Filter ${name}`;
    this.filter.title = "Text to look for, or a comparison such as: count > 10";
    this.filter.oninput = () => this.select();
    this.back = element("button", { type: "button", onclick: () => this.turn(-1) }, "Previous");
    this.on = element("button", { type: "button", onclick: () => this.turn(1) }, "Next");
    this.more = element("button", { type: "button", onclick: () => this.lengthen() });
    this.count = element("span", { role: "status" });
    const controls = [this.filter, this.back, this.on, this.more, this.count];
    this.controls = element("div", { className: "controls" }, ...controls);
    this.head = element("tr");
    this.body = element("tbody");
    const table = element("table", {}, element("thead", {}, this.head), this.body);
    const region = { className: "scroll", tabIndex: 0, role: "group", ariaLabel: `Table: ${name}` };
    this.node = element(
      "div",
      { className: "table" },
      this.controls,
      element("div", region, table),
    );
    new ResizeObserver(() => requestAnimationFrame(() => this.fit())).observe(this.node);
    addEventListener("afterprint", () => {
      table.style.zoom = "";
      this.paint();
    });
  }

  /** A table that is too wide is set closer, and scrolls only if that is not enough. */
  fit() {
    const table = this.body.parentNode;
    table.classList.remove("tight");
    table.classList.toggle("tight", table.offsetWidth > this.node.offsetWidth);
  }

  /** Paper cannot page or scroll, so it gets all the rows within reason, shrunk to its width. */
  print() {
    if (this.selected.length <= this.paging.printed) this.paint(0, this.paging.printed);
    const table = this.body.parentNode;
    table.classList.add("narrowest");
    table.style.zoom = Math.min(1, PAPER_WIDTH / table.offsetWidth);
    table.classList.remove("narrowest");
  }

  show(columns, rows) {
    this.columns = columns;
    this.classes = columns.map(cellClass);
    this.rows = rows;
    this.order = null;
    this.short = rows.length <= this.paging.beyond ? this.paging.beyond : this.paging.rows;
    this.length = this.short;
    this.controls.hidden = rows.length <= this.paging.rows;
    if (this.controls.hidden) this.filter.value = "";
    this.head.replaceChildren(
      ...columns.map((column) => {
        const header = element("th", { scope: "col", className: column.kind });
        const sort = () => this.sort(column, header);
        header.append(element("button", { type: "button", onclick: sort }, column.heading));
        return header;
      }),
    );
    this.select();
  }

  sort(column, header) {
    const direction = header.ariaSort === "ascending" ? -1 : 1;
    for (const other of this.head.children) other.ariaSort = null;
    header.ariaSort = direction > 0 ? "ascending" : "descending";
    this.order = [column, direction];
    this.select();
  }

  select() {
    const rows = matchingRows(this.rows, this.columns, this.filter.value);
    this.selected = this.order ? sortedRows(rows, ...this.order) : rows;
    this.first = 0;
    this.paint();
  }

  turn(pages) {
    this.first += pages * this.length;
    this.paint();
  }

  lengthen() {
    this.length = this.length === this.short ? LONG_PAGE : this.short;
    this.select();
  }

  paint(first = this.first, length = this.length) {
    const shown = this.selected.slice(first, first + length);
    const total = this.selected.length;
    this.body.replaceChildren(
      ...shown.map((row) =>
        element(
          "tr",
          {},
          ...this.columns.map((column, at) =>
            element("td", { className: this.classes[at] }, linkedCell(column, row)),
          ),
        ),
      ),
    );
    this.back.hidden = this.on.hidden = total <= length;
    this.back.disabled = first === 0;
    this.on.disabled = first + length >= total;
    this.more.hidden = total <= this.short;
    const longer = total > LONG_PAGE ? `Show ${LONG_PAGE}` : "Show all";
    this.more.textContent = this.length === this.short ? longer : "Show fewer";
    const range =
      total > length
        ? `${formatNumber(first + 1)} to ${formatNumber(first + shown.length)} of `
        : "";
    const among = total < this.rows.length ? `, among ${formatNumber(this.rows.length)}` : "";
    this.count.textContent = `${range}${formatNumber(total)} row${total === 1 ? "" : "s"}${among}`;
  }
}
