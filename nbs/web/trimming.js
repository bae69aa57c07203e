// Trying other trimming thresholds, and saving them.

const THRESHOLDS = {
  idle_threshold: ["Idle below", "°", 2, 0.05],
  rest_tolerance: ["Rest, in noise", "×", 5, 0.1],
  longest_pause: ["Longest pause", "s", 5, 0.1],
  pause_kept: ["Pause kept", "s", 5, 0.1],
  creep_threshold: ["Creeping below", "°", 3, 0.05],
  guard_before: ["Guard before grip", "s", 3, 0.1],
  guard_after: ["Guard after grip", "s", 3, 0.1],
};

/** A value as it is compared: "3" from a field is the number 3. */
const plainly = (value) => (Number.isNaN(+value) ? value : +value);

function stepTable(title, { now, tried }) {
  const rows = [
    ...(now[1] || tried[1] ? [["Policy", now[0], tried[0]], ["Corrections", now[1], tried[1]]] : []),
    ["Steps kept", now[0] + now[1], tried[0] + tried[1]],
  ];
  const change = (by) => (by ? `${by > 0 ? "+" : "−"}${whole(Math.abs(by))}` : "");
  const row = (tag, cells) => html("tr", {}, cells.map((text) => html(tag, {}, text)));
  return html(
    "table",
    {},
    row("th", [title, "now", "tried", ""]),
    rows.map(([name, before, after]) => row("td", [name, whole(before), whole(after), change(after - before)])),
  );
}

/** Where each setting of the next build comes from. One that is not listed is at its default. */
function originTable(origins) {
  const row = (tag, cells) => html("tr", {}, cells.map((text) => html(tag, {}, text)));
  const cells = ({ name, value, origin, was }) => [
    wrapping(name),
    [wrapping(value || "none"), was !== null && div("cx-muted", wrapping(`was ${was || "none"}`))],
    origin,
  ];
  return [
    html("h4", {}, "The next build"),
    html("table", {}, row("th", ["Setting", "Value", "From"]), origins.map((one) => row("td", cells(one)))),
    div("cx-hint", "Every other setting is at its default, or inferred from a LeRobot dataset."),
  ];
}

class Trimming {
  constructor(link, player, onChange) {
    Object.assign(this, { link, player, onChange, built: null, start: null, counting: null, values: {}, inputs: {}, rows: {} });
    this.update = latest((overtaken) => this.tryRun(overtaken));
    const row = ([name, [label, unit, max, step]]) => {
      const oninput = (event) => this.set({ [name]: event.target.value }, event.target);
      const slider = html("input", { type: "range", min: 0, max, step, oninput, tabindex: -1, "aria-hidden": "true" });
      const field = html("input", { type: "number", min: 0, step, oninput, "aria-label": name });
      this.inputs[name] = [slider, field];
      return (this.rows[name] = html("div", { class: "cx-threshold", title: name }, span("", label), slider, field, unit));
    };
    this.creeping = html("input", { type: "checkbox", onchange: () => this.set({ trim_mid_idle: this.creeping.checked }) });
    const levels = ["none", "ends", "pauses", "creeping"].map((value) => html("option", { value }, value));
    this.inputs.trim = [html("select", { "aria-label": "trim", onchange: (event) => this.set({ trim: event.target.value }) }, levels)];
    this.rows.trim = html("label", { class: "cx-grow" }, "Trim", this.inputs.trim);
    this.rows.trim_mid_idle = html("label", { class: "cx-grow" }, this.creeping, "Trim creeping");
    this.result = html("div", { class: "cx-trial", "aria-live": "polite" });
    this.totals = div("cx-totals");
    this.keep = div("cx-keep");
    this.refused = html("div", { role: "alert" });
    this.origins = div("cx-origins");
    this.changes = span("cx-changes"); // It stands beside Build.
    this.node = html(
      "section",
      { "aria-label": "Try other trimming" },
      html("h4", {}, "Try other trimming"),
      Object.entries(THRESHOLDS).map(row),
      div(
        "cx-bar",
        this.rows.trim,
        this.rows.trim_mid_idle,
        button("All episodes", "Count the steps that the next build keeps", () => this.tryAll()),
        button("Reset", "Drop the values that you are trying", () => this.set(this.start)),
      ),
      this.result,
      this.totals,
      this.keep,
      this.refused,
      this.origins,
    );
  }

  /** The thresholds being tried outlast a change of run, but not a change of the settings. A total outlasts neither. */
  load({ built, trimming }) {
    const same = JSON.stringify(trimming) === JSON.stringify(this.start);
    Object.assign(this, { built, start: trimming });
    for (const [name, row] of Object.entries(this.rows)) row.hidden = !(name in trimming);
    this.set(same ? {} : trimming);
  }

  get changed() {
    return Object.entries(this.values).filter(([name, value]) => value === "" || plainly(value) !== plainly(this.built[name]));
  }

  set(values, source) {
    this.values = { ...this.values, ...values };
    for (const [name, inputs] of Object.entries(this.inputs)) {
      for (const input of inputs) if (input !== source) input.value = this.values[name] ?? "";
    }
    this.creeping.checked = this.values.trim_mid_idle;
    this.counting = null;
    put(this.totals);
    put(this.refused);
    this.update();
    this.onChange();
  }

  async tryRun(overtaken) {
    const { player, values, changed } = this;
    const run = player.run;
    if (!run) return;
    const answer = changed.length ? await this.link.ask("trim", { run: run.run, values }) : {};
    const unsaved = await this.link.ask("unsaved", { values });
    if (run !== player.run || (overtaken() && answer.error)) return;
    player.tried = answer.fates;
    player.redraw();
    put(
      this.result,
      !changed.length && div("cx-hint", "Move a threshold to see the steps kept."),
      answer.error && note("warn", answer.error),
      answer.now && stepTable("This run", answer),
      answer.leftOut && note("fail", `It would be left out: ${answer.leftOut}`),
    );
    const changing = unsaved.origins?.filter(({ was }) => was !== null).map(({ name }) => name) ?? [];
    const what = changing.length > 2 ? counted(changing.length, "setting") : changing.join(" and ");
    put(this.changes, what && html("span", { class: "cx-tag cx-pending", title: changing.join(", ") }, `Build changes ${what}`));
    put(this.origins, unsaved.origins ? originTable(unsaved.origins) : !answer.error && note("warn", unsaved.error));
    const lines = Object.entries(unsaved.lines ?? {}).map(([name, value]) => `${name} = ${value}`);
    const file = unsaved.file?.split("/").at(-1);
    const save = action(`Save to ${file}`, `Write these lines into the dataset's section of ${unsaved.file}`, () => this.save());
    const saved = Object.values(values).map(plainly).join() === this.saved && div("cx-muted", `Saved to ${file}.`);
    put(this.keep, lines.length ? div("cx-bar", html("pre", { class: "cx-grow" }, wrapping(lines.join("\n"))), save) : saved);
  }

  async save() {
    const { values } = this;
    const { error } = await this.link.ask("save", { values });
    if (error) return put(this.refused, note("fail", error));
    this.saved = Object.values(values).map(plainly).join(); // The answer's new stamp makes the page load again.
    this.update();
  }

  async tryAll() {
    const { values } = this;
    const sum = (this.counting = { tried: [0, 0], episodes: 0, fixed: 0 }); // Any change ends the count.
    for (let start = 0, total = 1; start < total; ) {
      const part = await this.link.ask("trim_all", { values, start });
      if (sum !== this.counting) return;
      if (part.error) return put(this.totals, note("warn", part.error));
      sum.tried = sum.tried.map((count, at) => count + part.tried[at]);
      for (const key of ["episodes", "fixed"]) sum[key] += part[key];
      [start, total] = [part.done, part.of];
      put(
        this.totals,
        start < total
          ? div("cx-muted", `Counting: ${whole(start)} of ${counted(total, "run")}…`)
          : stepTable(counted(sum.episodes, "episode"), { now: part.now, tried: sum.tried }),
        sum.fixed > 0 && div("cx-muted", `${whole(sum.fixed)} cannot change: no recording, or an older script's.`),
      );
    }
  }
}
