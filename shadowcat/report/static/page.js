// Brings each chapter to life from the JSON that it holds.
"use strict";

const MOST_LISTED = 200;

/** A line of CSV as its cells, without the apostrophe that keeps text from being a formula. */
function csvCells(line) {
  return [...line.matchAll(/(?:^|,)(?:"((?:[^"]|"")*)"|([^,]*))/g)].map(([, quoted, plain]) =>
    (quoted?.replaceAll('""', '"') ?? plain).replace(/^'(?='*[-=+@])/, ""),
  );
}

/** The rows of a CSV file that have this value in a column, as a table like `columns`. */
async function lookUp(file, columns, name, value) {
  const sought = value.replaceAll('"', '""');
  const found = [];
  let header;
  let rest = "";
  const reader = file.stream().pipeThrough(new TextDecoderStream()).getReader();
  for (let piece = await reader.read(); !piece.done; piece = await reader.read()) {
    const lines = (rest + piece.value).split(/\r?\n/);
    rest = lines.pop();
    if (!header && lines.length) header = csvCells(lines.shift());
    const rows = lines.filter((line) => line.includes(sought)).map(csvCells);
    found.push(...rows.filter((cells) => cells[header.indexOf(name)] === value));
  }
  return columns.map((column) => {
    const cells = found.map((row) => row[header.indexOf(column.name)] ?? "");
    if (column.kind === "number")
      return {
        ...column,
        values: cells.map((text) => (text ? Number(text.replace("inf", "Infinity")) : null)),
      };
    const labels = cells.map((text) =>
      column.labels.includes("yes") ? text.replace("True", "yes").replace("False", "no") : text,
    );
    return { ...column, labels, values: cells.map((_, row) => row) };
  });
}

/** On paper, a table that steers no chart is given for every value. */
function printAll(node, field, show) {
  addEventListener("beforeprint", () => {
    node.hidden = true;
    show(null);
  });
  addEventListener("afterprint", () => {
    node.hidden = false;
    show(field.value);
  });
}

/** Lets the reader pick a value: from a list if they are few, and else by typing it. */
function chooser(contents, id, charted, show) {
  const column = named(contents.tables.flat(), contents.choose);
  const values = [...new Set(allRows([column]).map((row) => cell(column, row)))];
  const options = values.map((value) => element("option", { value }, value));
  const few = values.length <= MOST_LISTED && !contents.more;
  const field = few ? element("select", {}, ...options) : element("input", { value: values[0] });
  const file = element("input", { type: "file", accept: ".csv" });
  const opener = element(
    "label",
    { className: "file", hidden: true },
    `Open ${contents.more} to look there: `,
    file,
  );
  const status = element("span", { role: "status" });
  const label = element("label", {}, `Show ${column.heading} `, field);
  const node = element("div", { className: "controls" }, label, status, opener);
  if (!few) {
    field.setAttribute("list", `${id}-values`);
    node.append(element("datalist", { id: `${id}-values` }, ...options));
  }
  field.onchange = file.onchange = async () => {
    const value = field.value;
    const tables = [...contents.tables];
    let place = "this page";
    if (!values.includes(value) && file.files.length) {
      node.ariaBusy = "true";
      status.textContent = "Looking…";
      tables[contents.table] = await lookUp(
        file.files[0],
        tables[contents.table],
        column.name,
        value,
      );
      node.ariaBusy = null;
      place = file.files[0].name;
    }
    if (value !== field.value) return;
    const found =
      values.includes(value) || (place !== "this page" && tables[contents.table][0].values.length);
    status.textContent = found ? "" : `There is no such ${column.heading} in ${place}.`;
    opener.hidden = !contents.more || values.includes(value);
    show(value, tables);
  };
  show(values[0], contents.tables);
  if (!charted && column.values.length <= contents.paging.printed)
    printAll(node, field, (value) => show(value, contents.tables));
  return node;
}

function enliven(section) {
  const contents = JSON.parse(section.querySelector(":scope > script").textContent);
  const charts = section.querySelector(".charts");
  const plain = section.querySelector(".table");
  const views = [];
  const show = (value, tables) =>
    views.forEach(([view, at]) => {
      if (view.rows && !named(tables[at], contents.choose)) return;
      const column = value !== null && named(tables[at], contents.choose);
      const rows = allRows(tables[at]).filter((row) => !column || cell(column, row) === value);
      view.show(
        tables[at].filter((other) => other !== column || view instanceof ChartView),
        rows,
      );
    });
  for (const chart of contents.charts) {
    const view = new ChartView(chart, contents, chart.table !== contents.table);
    charts.append(view.node);
    views.push([view, chart.table]);
  }
  if (plain) {
    const view = new TableView(section.querySelector("h2").textContent, contents.paging);
    plain.replaceWith(view.node);
    views.push([view, contents.table]);
  }
  const charted = contents.charts.some((chart) =>
    named(contents.tables[chart.table], contents.choose),
  );
  if (contents.choose)
    charts[charted ? "before" : "after"](chooser(contents, section.id, charted, show));
  else show(null, contents.tables);
  // After the chooser's own listener, which may change the rows.
  for (const [view] of views)
    addEventListener("beforeprint", () => (view.numbers ?? view).print?.());
}

document.querySelectorAll("section.chapter").forEach(enliven);
