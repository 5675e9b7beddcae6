const LONG = 25; // rows; a longer table scrolls, and gets a filter
const CROWDED = 13; // columns; more need small type on paper

function sortBy(heading) {
  const rising = heading.getAttribute("aria-sort") !== "ascending";
  for (const other of heading.parentNode.children) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", rising ? "ascending" : "descending");
  const body = heading.closest("table").tBodies[0];
  const text = row => row.cells[heading.cellIndex].textContent;
  const sign = rising ? 1 : -1;
  body.append(...[...body.rows].sort((a, b) => {
    if (!heading.classList.contains("number")) return sign * text(a).localeCompare(text(b));
    const [x, y] = [a, b].map(row => parseFloat(text(row).replaceAll(",", "")));
    return isNaN(x) || isNaN(y) ? isNaN(x) - isNaN(y) : sign * (x - y); // blanks stay last
  }));
}

for (const heading of document.querySelectorAll("th")) {
  const button = document.createElement("button");
  button.append(...heading.childNodes);
  heading.append(button);
  heading.addEventListener("click", () => sortBy(heading));
}

for (const grid of document.querySelectorAll(".grid")) {
  const rows = grid.querySelectorAll("tbody tr");
  grid.classList.toggle("crowded", grid.querySelectorAll("th").length > CROWDED);
  if (rows.length <= LONG) continue;
  const filter = document.createElement("input");
  filter.type = "search";
  filter.placeholder = filter.ariaLabel = `Filter ${rows.length} rows`;
  filter.addEventListener("input", () => {
    const wanted = filter.value.toLowerCase();
    for (const row of rows) {
      row.hidden = ![...row.cells].some(cell => cell.textContent.toLowerCase().includes(wanted));
    }
  });
  grid.classList.add("long");
  grid.before(filter);
}

// Paper cannot be clicked, so everything is opened for it.
let folded = [];
addEventListener("beforeprint", () => {
  folded = [...document.querySelectorAll("details:not([open])")];
  for (const each of folded) each.open = true;
});
addEventListener("afterprint", () => folded.forEach(each => each.open = false));
