// Tables to search and sort. Only the first rows are drawn, so their length costs nothing.

const SEARCHED_FROM = 12, AT_A_TIME = 100;
const byText = new Intl.Collator("en", { numeric: true }).compare;
const asCell = cell => (typeof cell === "string" ? { text: cell } : cell);

function tableCell(cell, holds = "number") {
  const { text = "", detail, tone, share, depth, offset = 0 } = cell;
  const hint = cell.hint || (holds === "name" && [text, detail].join(" ").trim());
  const box = element("td", { class: `lp-${holds}-cell`, title: hint });
  if (share !== undefined) {
    const style = `width:${share * 100}%;margin-left:${offset * 100}%`;
    return filled(box, {}, [element("div", { class: "lp-track" }, element("div", { style, class: `lp-fill-${tone}` }))]);
  }
  if (depth) filled(box, { class: `lp-${holds}-cell lp-nested`, style: `padding-left:${depth * 14}px;background-size:${depth * 14}px 100%` },
    [element("span", { class: "lp-branch" }, cell.branch && "\u2013 ")]);
  const content = cell.link ? link(cell.link, text) : holds === "prose" ? prose(text) : text;
  const toned = tone ? element("span", { class: `lp-${tone}` }, content) : content;
  return filled(box, {}, [toned, detail && " ", muted(detail)]);
}

// Each word must be in the row. A whole number finds the row of that id before any other.
function matching(rows, search) {
  const words = search.toLowerCase().split(/\s+/).filter(Boolean);
  if (!words.length) return rows;
  const found = rows.filter(row => {
    row.text ??= row.map(c => `${c.text ?? ""} ${c.detail ?? ""}`).join(" ").toLowerCase();
    return words.every(word => row.text.includes(word));
  });
  const isNamed = row => row[0].link?.endsWith("-" + words.at(-1));
  return [...found.filter(isNamed), ...found.filter(row => !isNamed(row))];
}

// What is unknown comes last, either way.
function sortBy(rows, at, figures, sign) {
  const key = row => (figures ? row[at].value : row[at].text) ?? null;
  rows.sort((first, second) => {
    const [a, b] = [key(first), key(second)];
    if (a === null || b === null) return (a === null) - (b === null);
    return sign * (figures ? a - b : byText(a, b));
  });
}

function table({ columns, rows: given, headed = true }) {
  const rows = given.map(row => row.map(asCell));
  const body = element("tbody"), count = muted(" ");
  const search = element("input", { type: "search", placeholder: "Search, or click a heading to sort", "aria-label": "Search the table" });
  const isTree = rows.some(row => row[0].depth);
  let shown = AT_A_TIME;
  const more = button("Show more", "", () => draw(shown * 3));

  function draw(most = AT_A_TIME) {
    const found = matching(rows, search.value);
    shown = Math.min(most, found.length);
    body.replaceChildren(...found.slice(0, shown).map(row =>
      element("tr", {}, row.map((cell, at) => tableCell(cell, columns[at].holds)))));
    const [some, all] = [shown, found.length].map(n => n.toLocaleString("en"));
    count.textContent = `${shown < found.length ? some + " of " : ""}${all} row${all === "1" ? "" : "s"}`;
    more.hidden = shown === found.length;
  }

  const heads = columns.map(({ label, hint, holds = "number" }, at) => {
    const head = element("th", { class: `lp-${holds}-cell`, title: hint });
    const figures = rows.some(row => row[at].value !== undefined);
    if (rows.length < 2 || !label || isTree || !(figures || holds !== "number")) return filled(head, {}, [label]);
    return filled(head, {}, [button(label, `${hint ?? ""} Click to sort.`.trim(), () => {
      const was = head.ariaSort, down = was ? was === "ascending" : figures;
      heads.forEach(other => other.removeAttribute("aria-sort"));
      head.ariaSort = down ? "descending" : "ascending";
      sortBy(rows, at, figures, down ? -1 : 1);
      draw();
    })]);
  });
  search.oninput = () => draw();
  draw();
  const wide = columns.length > 6 || columns.some(column => column.holds === "bar");
  const kinds = [wide && "lp-wide", columns.length > 9 && "lp-crowded", !headed && "lp-plain-table"];
  return element("div", {},
    headed && rows.length >= SEARCHED_FROM && element("div", { class: "lp-tools" }, search, count),
    element("div", { class: "lp-scroll" },
      element("table", { class: kinds.filter(Boolean).join(" ") },
        headed && element("thead", {}, element("tr", {}, heads)), body)),
    more);
}
