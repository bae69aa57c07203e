// The sortable list of runs. Only the rows in sight exist in the page, so its length does not matter.

const ROW_HEIGHT = 26;

const statusOf = (run) => (run.used ? "used" : run.reason === "rejected" ? "rejected" : "left out");
const troubleOf = (run) => {
  const plain = run.used || run.reason === "rejected" || run.code === "CHECK";
  return [plain ? "" : run.reason, run.fails, run.warnings, run.notes && `(${run.notes})`].filter(Boolean).join(", ");
};
const COLUMNS = [
  { title: "Run", value: (run) => run.run },
  { title: "Status", value: (run) => `${run.pending ? 0 : 1} ${statusOf(run)}` },
  { title: "Steps", value: (run) => run.steps, numeric: true },
  { title: "Corrected", value: (run) => run.correct_steps, numeric: true },
  { title: "Rewinds", value: (run) => run.rewinds, numeric: true },
  { title: "Findings", value: (run) => -run.rank, numeric: true, text: true },
];

function statusTag(run) {
  if (run.pending) {
    const title = `Now ${statusOf(run)}. This takes effect at the next build.`;
    return html("span", { class: "cx-tag cx-pending", title }, `→ ${run.decisions || "undo"}`);
  }
  const tone = !run.used ? (run.fails ? "fail" : "plain") : run.open ? "warn" : "good";
  return span(`cx-tag cx-${tone}`, run.used && !run.open && run.decisions.includes("accept") ? "accepted" : statusOf(run));
}

/** Where the word begins in which two names first differ. */
function parting(a, b = "") {
  let at = 0;
  while (at < a.length && a[at] === b[at]) at++;
  const word = a.slice(0, at).search(/[^_\-. ]*$/);
  return at - word > 10 && a.charCodeAt(at) < 0xdc00 ? at : word;
}

/** For each name, where the start that all share ends, and where the part begins that tells it from its neighbours. */
function partings(names) {
  const sorted = [...names].sort();
  const shared = sorted.length > 1 ? parting(sorted[0], sorted.at(-1)) : 0;
  const own = (name, at) => Math.max(shared, parting(name, sorted[at - 1]), parting(name, sorted[at + 1]));
  return new Map(sorted.map((name, at) => [name, [shared, own(name, at)]]));
}

class RunList {
  constructor(onChoose) {
    Object.assign(this, { onChoose, runs: [], shown: [], chosen: null, column: COLUMNS.at(-1), falling: true });
    const label = "Filter by name, status or finding";
    this.filter = html("input", { type: "search", placeholder: label, "aria-label": label, oninput: () => this.arrange() });
    this.count = span("cx-muted");
    this.head = html("div", { class: "cx-row cx-head", role: "row" });
    this.rows = html("div", { class: "cx-rows", role: "rowgroup" });
    this.scroller = html("div", { class: "cx-scroller", tabindex: 0, onscroll: () => this.draw() }, this.head, this.rows);
    this.scroller.setAttribute("role", "grid");
    this.scroller.setAttribute("aria-label", "Runs");
    this.headings = COLUMNS.map((column) =>
      html(
        "span",
        { role: "columnheader", class: column.numeric && !column.text && "cx-number" },
        button(column.title, `Sort by ${column.title.toLowerCase()}`, () => this.sortBy(column)),
      ),
    );
    put(this.head, this.headings);
    this.node = div("cx-list", div("cx-bar", this.filter, this.count), this.scroller);
  }

  /** `runs` come worst first. */
  setRuns(runs) {
    this.runs = runs.map((run, rank) => ({ ...run, rank }));
    this.partings = partings(runs.map(({ run }) => run));
    this.arrange();
  }

  sortBy(column) {
    this.falling = column === this.column ? !this.falling : Boolean(column.numeric);
    this.column = column;
    this.scroller.scrollTop = 0;
    this.arrange();
  }

  arrange() {
    const words = this.filter.value.toLowerCase().split(/\s+/);
    const text = (run) => `${run.run} ${statusOf(run)} ${troubleOf(run)} ${run.decisions}`.toLowerCase();
    const { value, numeric } = this.column;
    const compare = numeric ? (a, b) => a - b : new Intl.Collator("en", { numeric: true }).compare;
    const absent = (run) => value(run) == null;
    this.shown = this.runs
      .filter((run) => words.every((word) => text(run).includes(word)))
      .sort((a, b) => absent(a) - absent(b) || compare(value(a), value(b)) * (this.falling ? -1 : 1));
    this.headings.forEach((heading, at) => {
      const order = this.falling ? "descending" : "ascending";
      heading.setAttribute("aria-sort", COLUMNS[at] === this.column ? order : "none");
    });
    const all = counted(this.runs.length, "run");
    put(this.count, this.shown.length < this.runs.length ? `${whole(this.shown.length)} of ${all}` : all);
    this.rows.style.height = `${this.shown.length * ROW_HEIGHT}px`;
    this.draw();
  }

  draw() {
    const first = Math.max(Math.floor(this.scroller.scrollTop / ROW_HEIGHT) - 10, 0);
    const cell = (name, content, title) => html("span", { role: "gridcell", class: name, title, "aria-label": title }, content);
    const row = (run, at) =>
      html(
        "div",
        {
          class: "cx-row",
          role: "row",
          "aria-selected": String(run.run === this.chosen),
          style: `top:${(first + at) * ROW_HEIGHT}px`,
          onclick: () => this.choose(run.run),
        },
        cell("cx-name", nameParts(run.run, ...this.partings.get(run.run)), run.run),
        cell(false, statusTag(run)),
        [run.steps, run.correct_steps, run.rewinds].map((count) => cell("cx-number", count == null ? "" : whole(count))),
        cell(false, troubleOf(run), troubleOf(run)),
      );
    put(this.rows, this.shown.slice(first, first + 50).map(row));
  }

  choose(name) {
    this.chosen = name;
    const top = this.shown.findIndex((run) => run.run === name) * ROW_HEIGHT;
    const lowest = top + 2 * ROW_HEIGHT - this.scroller.clientHeight;
    if (top >= 0 && this.scroller.clientHeight) this.scroller.scrollTop = clamp(this.scroller.scrollTop, lowest, top);
    this.draw();
    this.onChoose();
  }

  move(by) {
    const at = this.shown.findIndex((run) => run.run === this.chosen);
    const next = this.shown[clamp(at + by, 0, this.shown.length - 1)];
    if (next && next.run !== this.chosen) this.choose(next.run);
  }
}
