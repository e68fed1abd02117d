// Shows one page of rows at a time. Every text goes in through textContent or append, and so stays text.
"use strict";

const PAGE_ROWS = 50;
const { title, statuses, contexts, rows } = JSON.parse(document.getElementById("data").textContent);
const [statusChoice, search, previous, next, position] = ["status", "search", "previous", "next", "position"].map((id) =>
  document.getElementById(id),
);
let matching = rows;
let first = 0;

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

// Spans count code points, and may overlap. So the text is cut at every end, and each piece knows the fields that cover it.
function markedText(text, fields, marks) {
  const shown = element("p", "text");
  shown.dir = "auto";
  const characters = Array.from(text);
  const ends = new Set([0, characters.length, ...fields.flatMap(({ span }) => [span.start, span.end])]);
  const cuts = [...ends].sort((a, b) => a - b);
  for (let cut = 1; cut < cuts.length; cut++) {
    const piece = characters.slice(cuts[cut - 1], cuts[cut]).join("");
    const covering = fields.filter(({ span }) => span.start < cuts[cut] && cuts[cut] <= span.end);
    if (covering.length === 0) {
      shown.append(piece);
      continue;
    }
    const mark = element("mark", "", piece);
    mark.title = covering.map((field) => field.path).join(", ");
    for (const field of covering) marks.get(field).push(mark);
    shown.append(mark);
  }
  return shown;
}

function fieldRow(field, marks, texts) {
  const value = field.value.startsWith('"') ? JSON.parse(field.value) : field.value;
  const cell = element("td", "", element("span", "value", value));
  if (field.doubts.length > 0) cell.append(" ", element("span", "doubts", `(${field.doubts.join(", ")})`));
  const line = element("tr", "", element("th", "", field.path.slice(1) || "value"), cell);
  if (marks.length > 0) {
    line.tabIndex = 0;
    line.onfocus = () => {
      for (const mark of marks) mark.classList.add("chosen");
      texts.scrollTop = marks[0].offsetTop - texts.clientHeight / 2;
    };
    line.onblur = () => {
      for (const mark of marks) mark.classList.remove("chosen");
    };
  }
  return line;
}

function card(row) {
  const badge = element("span", "status", row.status);
  badge.dataset.status = row.status;
  const heading = element("h2", "", row.id === null ? `Row ${row.row}` : `Row ${row.row}: ${row.id}`, badge);
  const marks = new Map(row.fields.map((field) => [field, []]));
  const texts = element("div", "");
  for (const [name, text] of new Map([...Object.entries(contexts), ...row.texts])) {
    const within = row.fields.filter((field) => field.span?.context === name);
    const isOwn = row.texts.some(([own]) => own === name);
    if (isOwn || within.length > 0) texts.append(element("h3", "", name), markedText(text, within, marks));
  }
  const table = element("table", "");
  for (const field of row.fields) table.append(fieldRow(field, marks.get(field), texts));
  const notes = row.notes.map((note) => element("p", "note", note));
  return element("article", "", heading, ...notes, element("div", "sides", texts, element("div", "", table)));
}

function show(from) {
  first = from;
  const page = matching.slice(first, first + PAGE_ROWS);
  document.querySelector("main").replaceChildren(...page.map(card));
  position.textContent = page.length === 0 ? "No rows" : `${first + 1} to ${first + page.length} of ${matching.length}`;
  previous.disabled = first === 0;
  next.disabled = first + PAGE_ROWS >= matching.length;
  scrollTo(0, 0);
}

function filter() {
  const wanted = search.value.toLowerCase();
  const words = (row) => [row.id, ...row.texts.map(([, text]) => text), ...row.fields.map((field) => field.value)];
  const holds = (row) => (row.words ??= words(row).join("\n").toLowerCase()).includes(wanted);
  matching = rows.filter((row) => ["", row.status].includes(statusChoice.value) && (wanted === "" || holds(row)));
  show(0);
}

document.title = document.querySelector("h1").textContent = `Review of ${title}`;
statusChoice.append(new Option(`All rows (${rows.length})`, ""));
for (const name of statuses) {
  statusChoice.append(new Option(`${name} (${rows.filter((row) => row.status === name).length})`, name));
}
statusChoice.onchange = search.oninput = filter;
previous.onclick = () => show(first - PAGE_ROWS);
next.onclick = () => show(first + PAGE_ROWS);
show(0);
