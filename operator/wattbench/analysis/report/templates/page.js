// The page reads whole without this. It adds sorting, values on a tap, and the chosen model in the address.
const menu = document.getElementById("model");
if (menu) {
  const wanted = new URLSearchParams(location.search).get("model");
  menu.selectedIndex = Math.max(0, [...menu.options].findIndex(option => option.value && option.text === wanted));
  menu.addEventListener("change", () => {
    const address = new URL(location);
    address.search = menu.value && new URLSearchParams({model: menu.selectedOptions[0].text});
    history.replaceState(null, "", address);
  });
}

const words = new Intl.Collator("en", {numeric: true});
for (const heading of document.querySelectorAll(".listing:has(tbody tr + tr) th")) {
  const button = document.createElement("button");
  button.append(...heading.childNodes);
  heading.append(button);
  button.addEventListener("click", () => {
    const table = heading.closest("table"), sign = heading.ariaSort === "ascending" ? -1 : 1;
    const isText = heading.classList.contains("w");
    const rows = [...table.tBodies[0].rows].map(row => {
      const text = row.cells[heading.cellIndex].firstChild.textContent;
      const value = parseFloat(text.replaceAll(",", "").match(/-?\d[\d.e+-]*/));
      return {row, text, value, missing: isText ? text === "-" : isNaN(value)};
    });
    rows.sort((a, b) => a.missing - b.missing || sign * (isText ? words.compare(a.text, b.text) : a.value - b.value));
    for (const {row} of rows) table.tBodies[0].append(row);
    for (const other of heading.parentElement.cells) other.ariaSort = null;
    heading.ariaSort = sign > 0 ? "ascending" : "descending";
  });
}

// A browser shows a title only late, and never on a touch screen.
const tip = document.body.appendChild(Object.assign(document.createElement("div"), {id: "tip", hidden: true}));
document.addEventListener("pointerover", ({target, pageX, pageY}) => {
  const mark = target.closest("figure use, figure [title], figure [data-tip]");
  if (mark && !("tip" in mark.dataset)) {
    mark.dataset.tip = mark.ariaLabel = mark.title || mark.textContent;
    mark.removeAttribute("title");
    mark.querySelector("title")?.remove();
  }
  tip.textContent = mark?.dataset.tip ?? "";
  tip.hidden = !tip.textContent;
  tip.style.left = 0;
  tip.style.left = Math.max(4, Math.min(pageX + 12, document.documentElement.clientWidth - tip.offsetWidth - 4)) + "px";
  tip.style.top = pageY + 16 + "px";
});
