// Blocks to elements. Data only ever becomes text nodes and attribute values. The one exception
// is a chart's marks, which charts/canvas.py wrote, with users' text escaped.

const MENTION = new RegExp(document.body.dataset.mention, "g");
const CODE = new RegExp(document.body.dataset.code);
const KINDS = { s: "stage", q: "query", j: "job", e: "executor" };

function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes))
    if (value || value === 0) node.setAttribute(name, value);
  node.append(...children.flat().filter(Boolean));
  return node;
}

const element = (tag, attributes = {}, ...children) =>
  filled(document.createElement(tag), attributes, children);
const link = (address, text) => (address ? element("a", { href: "#" + address }, text) : text);
const muted = text => text && element("span", { class: "lp-muted" }, text);

function button(label, title, onclick) {
  return Object.assign(element("button", { type: "button", title }, label), { onclick });
}

// As links.linked.
function linked(text) {
  const pieces = [];
  let done = 0;
  for (const mention of text.matchAll(MENTION))
    for (const piece of mention[0].matchAll(/^\w+ (\d+)|(\d+)/g)) {
      const address = `${KINDS[mention[0][0].toLowerCase()]}-${piece[1] ?? piece[2]}`;
      pieces.push(text.slice(done, mention.index + piece.index), link(address, piece[0]));
      done = mention.index + piece.index + piece[0].length;
    }
  return [...pieces, text.slice(done)];
}

// As html._prose.
const prose = (text = "") =>
  text.split(CODE).flatMap((piece, at) => (at % 2 ? element("code", {}, piece) : linked(piece)));

function picture(chart, kind = "") {
  const source = `<svg xmlns="http://www.w3.org/2000/svg">${chart.marks}</svg>`;
  const svg = new DOMParser().parseFromString(source, "image/svg+xml").documentElement;
  const viewBox = `0 0 ${chart.width} ${chart.height}`;
  filled(svg, { class: "lp-svg", viewBox, role: "img", "aria-label": chart.title }, []);
  const box = element("div", { class: `lp-picture ${chart.scrolls ? "lp-scrolls" : kind}`, style: `--width:${chart.width}px` }, svg);
  if (chart.zoom) zoomable(box, async () => chart.zoom);
  return box;
}

const BLOCKS = {
  title: ({ text, facts = [] }) =>
    element("div", { class: "lp-title" }, element("b", {}, text), " ", muted(prose(facts.join(" \u00b7 ")))),
  heading: ({ text }) => element("div", { class: "lp-heading", role: "heading", "aria-level": 2 }, text),
  paragraph: ({ text, tone, hint }) => element("p", { class: tone && `lp-${tone}`, title: hint }, prose(text)),
  notice: ({ label, text }) =>
    element("div", { class: "lp-notice" }, element("b", {}, `${label}. `), prose(text)),
  numbers: ({ items }) =>
    element("div", { class: "lp-numbers" }, items.map(({ label, value, hint }) =>
      element("div", { class: "lp-number", title: hint }, muted(label), element("div", {}, value)))),
  card: ({ title, worth, hint, facts, fields, more, blocks = [] }) =>
    element("div", { class: "lp-card" },
      element("div", { class: "lp-card-head" },
        element("b", {}, prose(title)), element("b", { class: "lp-accent", title: hint }, worth)),
      muted([...prose(facts.join(" \u00b7 ")), more && " \u00b7 ", more && link(more.link, more.text)]),
      fields.map(([label, text]) =>
        element("div", { class: "lp-card-field" }, element("b", {}, label), element("span", {}, prose(text)))),
      drawn(blocks)),
  charts: ({ charts }) =>
    element("div", { class: "lp-charts" }, charts.map(chart =>
      element("div", { class: "lp-chart", style: `--width:${chart.width}px` },
        element("div", { class: "lp-chart-title", title: chart.hint }, chart.title),
        picture(chart, chart.narrow ? "lp-roomy" : ""),
        chart.narrow && picture(chart.narrow, "lp-narrow"),
        muted(chart.caption)))),
  folded: ({ summary, blocks, open }) =>
    element("details", { open }, element("summary", {}, summary), drawn(blocks)),
  table: block => table(block),
};

const drawn = blocks => blocks.map(block => BLOCKS[block.kind](block));
