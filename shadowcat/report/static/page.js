// Brings each chapter to life from the JSON that it holds.
"use strict";

const MOST_LISTED = 200;

/** A list to pick from if the values are few, and else a field that suggests them. */
function chooser(column, id, choose) {
  const values = [...new Set(allRows([column]).map((row) => cell(column, row)))];
  const options = values.map((value) => element("option", { value }, value));
  const few = values.length <= MOST_LISTED;
  const field = few ? element("select", {}, ...options) : element("input", { value: values[0] });
  const status = element("span", { role: "status" });
  const label = element("label", {}, `Show ${column.heading} `, field);
  const node = element("div", { className: "controls" }, label, status);
  if (!few) {
    field.setAttribute("list", `${id}-values`);
    node.append(element("datalist", { id: `${id}-values` }, ...options));
  }
  field.onchange = () => {
    status.textContent = values.includes(field.value) ? "" : `This page has no such ${column.heading}.`;
    choose(field.value);
  };
  return { node, first: values[0] };
}

function enliven(section) {
  const contents = JSON.parse(section.querySelector(":scope > script").textContent);
  const charts = section.querySelector(".charts");
  const views = contents.charts.map((chart) => {
    const view = new ChartView(chart, contents, chart.table !== contents.table);
    charts.append(view.node);
    return [view, chart.table];
  });
  if (contents.table !== null) {
    const view = new TableView(section.querySelector("h2").textContent, contents.paging);
    section.querySelector(":not(figure details) > .table").replaceWith(view.node);
    views.push([view, contents.table]);
  }
  const show = (value) => views.forEach(([view, at]) => {
    const columns = contents.tables[at];
    const column = named(columns, contents.choose);
    view.show(columns, allRows(columns).filter((row) => !column || cell(column, row) === value));
  });
  const column = contents.choose && named(contents.tables.flat(), contents.choose);
  const choice = column && chooser(column, section.id, show);
  if (choice) charts.before(choice.node);
  show(choice?.first);
}

document.querySelectorAll("section.chapter").forEach(enliven);
