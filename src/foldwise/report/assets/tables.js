"use strict";
const collator = new Intl.Collator("en", { numeric: true });
const normalizeText = (text) => text.toLowerCase().trim().replace(/\s+/g, " ");

// A row holds the text and numeric value of each cell. Its DOM element is created on first display.
async function readRows(table) {
  const rows = Array.from(table.tBodies[0].rows, (element) => ({
    element,
    texts: Array.from(element.cells, (cell) => cell.textContent),
    numbers: Array.from(element.cells, (cell) => parseFloat(cell.dataset.order)),
  }));
  if (table.dataset.compressedRows) {
    const compressed = Uint8Array.from(atob(table.dataset.compressedRows), (character) => character.charCodeAt(0));
    const stream = new Blob([compressed]).stream().pipeThrough(new DecompressionStream("gzip"));
    const columns = await new Response(stream).json();
    const numeric = Array.from(table.rows[0].cells, (heading) => heading.matches(".numeric"));
    for (const index of columns[0].keys()) {
      const texts = columns.map((cells) => cells[index]);
      rows.push({ texts, numbers: texts.map((text, i) => (numeric[i] ? parseFloat(text.replaceAll(",", "")) : NaN)) });
    }
  }
  rows.forEach((row, originalIndex) => Object.assign(row, { originalIndex, keys: row.texts.map(normalizeText) }));
  return rows;
}

function getRowElement(row) {
  if (!row.element) {
    row.element = document.createElement("tr");
    row.texts.forEach((text, index) => {
      const cell = row.element.insertCell();
      cell.textContent = text;
      if (!isNaN(row.numbers[index]) || text === "-") cell.dataset.order = row.numbers[index];
    });
  }
  return row.element;
}

// Commas separate filter terms. A term such as "OA vs RA" or "up in RA" matches as a phrase;
// otherwise each word may match any cell.
function filterRows(rows, query) {
  for (const term of query.split(/, /).map(normalizeText).filter(Boolean)) {
    const filterByCell = (predicate) => rows.filter((row) => row.keys.some(predicate));
    if (/(^| )(vs\.?|in) /.test(term)) {
      const phrase = term.replace("vs.", "vs");
      const exactMatches = filterByCell((key) => key === phrase);
      rows = exactMatches.length ? exactMatches : filterByCell((key) => ` ${key}`.includes(` ${phrase}`));
    } else {
      rows = rows.filter((row) => term.split(" ").every((word) => row.keys.some((key) => key.includes(word))));
    }
  }
  return rows;
}

for (const container of document.querySelectorAll(".table")) {
  const table = container.querySelector("table");
  const input = container.querySelector("input");
  let rowsPromise;
  const getAllRows = () => (rowsPromise ??= readRows(table));

  async function renderRows() {
    const rows = filterRows(await getAllRows(), input?.value ?? "");
    const shown = rows.slice(0, table.dataset.shown);
    table.tBodies[0].replaceChildren(...shown.map(getRowElement));
    if (!input) return;
    container.querySelector("output").value = rows.length.toLocaleString("en");
    container.querySelector(".shown").textContent = shown.length < rows.length ? `, of which the first ${shown.length} are shown` : "";
    container.querySelector(".no-match").hidden = rows.length > 0;
  }

  async function sortBy(heading) {
    const previousOrder = heading.getAttribute("aria-sort");
    const index = heading.cellIndex;
    const order = previousOrder ? (previousOrder === "ascending" ? "descending" : "ascending") : heading.dataset.initialSort ?? "ascending";
    for (const other of heading.parentNode.cells) other.removeAttribute("aria-sort");
    heading.setAttribute("aria-sort", order);
    const sign = order === "ascending" ? 1 : -1;
    const compareValues = (a, b) =>
      isNaN(a.numbers[index]) ? collator.compare(a.texts[index], b.texts[index]) : a.numbers[index] - b.numbers[index];
    // Non-numeric cells sort last in both directions. Ties keep their original order.
    (await getAllRows()).sort(
      (a, b) => isNaN(a.numbers[index]) - isNaN(b.numbers[index]) || sign * compareValues(a, b) || a.originalIndex - b.originalIndex,
    );
    await renderRows();
  }

  for (const heading of container.querySelectorAll("th")) heading.addEventListener("click", () => sortBy(heading));
  input?.addEventListener("input", renderRows);
  // On history navigation, the browser restores the input after `pageshow` and fires no further event.
  if (input) addEventListener("pageshow", () => setTimeout(() => input.value && renderRows()));
}
