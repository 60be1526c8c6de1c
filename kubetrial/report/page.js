"use strict";

for (const chart of document.querySelectorAll(".chart")) {
  const { data, layout } = JSON.parse(chart.firstElementChild.textContent);
  Plotly.newPlot(chart, data, layout, { displayModeBar: false, responsive: true });
}

const collator = new Intl.Collator(undefined, { numeric: true });

// A cell's exact number if it has one, and otherwise its text.
function keyOf(cell) {
  return "value" in cell.dataset ? Number(cell.dataset.value) : cell.textContent.trim();
}

for (const heading of document.querySelectorAll(".sortable thead th")) {
  heading.addEventListener("click", () => {
    const sign = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
    for (const other of heading.parentElement.children) other.removeAttribute("aria-sort");
    heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
    const body = heading.closest("table").tBodies[0];
    const keyed = Array.from(body.rows, (row) => [keyOf(row.cells[heading.cellIndex]), row]);
    keyed.sort(([a], [b]) => {
      if (a === "" || b === "") return (a === "") - (b === ""); // empty cells go last
      return sign * (typeof a === "number" ? a - b : collator.compare(a, b));
    });
    body.replaceChildren(...keyed.map(([, row]) => row));
  });
}
