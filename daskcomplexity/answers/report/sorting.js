// A click on a column's heading sorts its table, and a second click reverses that.
const byText = new Intl.Collator("en", { numeric: true }).compare;
for (const heading of document.querySelectorAll("thead th")) {
  heading.addEventListener("click", () => {
    const body = heading.closest("table").tBodies[0];
    const direction = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
    const compare = (first, second) => {
      const [a, b] = [first, second].map((row) => row.cells[heading.cellIndex]);
      const numbers = "key" in a.dataset && "key" in b.dataset;
      return direction * (numbers ? a.dataset.key - b.dataset.key : byText(a.textContent, b.textContent));
    };
    body.append(...[...body.rows].sort(compare));
    for (const other of heading.parentNode.cells) other.removeAttribute("aria-sort");
    heading.setAttribute("aria-sort", direction > 0 ? "ascending" : "descending");
  });
}
