// The joints over time, above bars for the gripper, the stage and each step's fate. Dragging moves the cursor.

const MOST_POINTS = 1500;
const LABEL_ROOM = 56; // Pixels for each label of the time axis.
const SHADED = new Set(["undone", "other stages", "pauses", "cut"]);

/** The unbroken stretches of equal values from `from` up to `to`, as [value, start, stop]. */
function stretches(values, from, to) {
  const found = [];
  for (let start = from, at = from + 1; at <= to; at++) {
    if (at === to || values[at] !== values[start]) {
      found.push([values[start], start, at]);
      start = at;
    }
  }
  return found;
}

/** Round numbers between `low` and `high`, at most `most` of them. */
function ticks(low, high, most) {
  const unit = 10 ** Math.floor(Math.log10((high - low) / most));
  const gap = unit * [1, 2, 5, 10].find((factor) => (high - low) / (unit * factor) <= most);
  const first = Math.ceil(low / gap);
  return Array.from({ length: Math.floor(high / gap) - first + 1 }, (_, at) => +((first + at) * gap).toPrecision(8));
}

/** An SVG path through the values. A long series keeps each bucket's extremes, so that no spike is lost. */
function curve(values, from, to) {
  const size = Math.ceil((to - from) / MOST_POINTS);
  const points = [];
  for (let at = from; at < to; at += size) {
    const bucket = values.slice(at, Math.min(at + size, to));
    const extremes = size > 1 ? [Math.min(...bucket), Math.max(...bucket)] : bucket;
    for (const value of extremes) points.push(`${at + 0.5},${-value}`);
  }
  return `M${points.join("L")}`;
}

class Plot {
  constructor(onSeek) {
    const seek = (event) => {
      const box = this.area.getBoundingClientRect();
      const step = this.from + ((event.clientX - box.left) / box.width) * (this.to - this.from);
      onSeek(clamp(Math.floor(step), this.from, this.to - 1));
    };
    this.area = html("div", {
      class: "cx-area",
      role: "img",
      "aria-label": "The joint angles over time, with the gripper, the stage and the fate of each step",
      onpointerdown: (event) => {
        if (event.button) return;
        this.area.setPointerCapture(event.pointerId);
        seek(event);
      },
      onpointermove: (event) => this.area.hasPointerCapture(event.pointerId) && seek(event),
    });
    this.cursor = div("cx-cursor");
    this.values = div("cx-values");
    this.legend = div("cx-legend");
    this.node = div("cx-plot", this.area, this.values, this.legend);
    Object.assign(this, { from: 0, to: 1, zoom: 1, step: 0, labels: 4 });
    new ResizeObserver(([{ contentRect }]) => {
      this.labels = clamp(Math.floor(contentRect.width / LABEL_ROOM), 2, 12);
      if (this.scene) this.draw();
    }).observe(this.area);
  }

  /** `scene` has the view, the look, the findings' steps, the cuts as steps, and the fates of a trial. */
  setScene(scene) {
    this.scene = scene;
    this.partings = partings([...scene.view.names, ...scene.view.gripperNames]);
    this.page();
  }

  zoomBy(factor) {
    this.zoom = clamp(this.zoom * factor, 1, Math.max(this.scene.view.stage.length / 20, 1));
    this.page();
  }

  /** Show the stretch around the cursor. */
  page() {
    const count = this.scene.view.stage.length;
    const width = Math.ceil(count / this.zoom);
    this.from = clamp(this.step - Math.floor(width / 2), 0, count - width);
    this.to = this.from + width;
    this.draw();
    this.place();
  }

  moveTo(step) {
    this.step = step;
    if (step < this.from || step >= this.to) this.page();
    else this.place();
  }

  left(position) {
    return `left:${(100 * (position - this.from)) / (this.to - this.from)}%`;
  }

  place() {
    const { view, look } = this.scene;
    this.cursor.style.cssText = this.left(this.step + 0.5);
    const line = (key, name, text) => html("div", { class: "cx-value", title: name }, key, span("cx-name", nameParts(name, ...this.partings.get(name))), span("cx-number", text));
    const joint = (column, at) => {
      const text = view.unit ? column[this.step]?.toFixed(1) + view.unit : column[this.step]?.toPrecision(3);
      return line(swatch(look.joints[at % look.joints.length]), view.names[at], text);
    };
    const gripper = (column, at) => line(swatch("none"), view.gripperNames[at], `${Math.round(100 * column[this.step])}%`);
    refresh(this.values, view.joints.map(joint), view.grippers.map(gripper));
  }

  draw() {
    const { from, to } = this;
    const { view, look, raw, findings, cuts, tried } = this.scene;
    const { joints } = view;
    let [low, high] = [Infinity, -Infinity];
    for (const column of [...joints, ...view.told]) for (const value of column) [low, high] = [Math.min(low, value), Math.max(high, value)];
    const margin = (high - low || 1) * 0.08;
    [low, high] = [low - margin, high + margin];

    const drawing = (top, height, ...shapes) =>
      svg("svg", { viewBox: `${from} ${top} ${to - from} ${height}`, preserveAspectRatio: "none" }, shapes);
    const blocks = (codes, colour) =>
      stretches(codes, from, to).map(
        ([code, start, stop]) => colour(code) && svg("rect", { x: start, width: stop - start, height: 1, fill: colour(code) }),
      );
    const bar = (label, codes, colour) => div("cx-band", span("cx-label", label), drawing(0, 1, blocks(codes, colour)));
    const closedness = (column, at) => {
      const outline = `${curve(column, from, to)}L${to},0L${from},0Z`;
      const label = html("span", { class: "cx-label", title: view.gripperNames[at] }, view.grippers.length > 1 ? `closed ${at + 1}` : "closed");
      return div("cx-band", label, drawing(-1, 1, svg("path", { class: "cx-filled", d: outline })));
    };
    const joint = (name) => (column, at) =>
      svg("path", { class: name, d: curve(column, from, to), stroke: look.joints[at % look.joints.length] });
    const fate = (code) => look.fates[code][1];
    const inSight = (step) => step >= from && step < to;
    const height = (value) => `top:${(100 * (high - value)) / (high - low)}%`;
    const mark = (name, style, ...text) => html("div", { class: name, style }, text);
    const flag = (finding, at, all) => {
      const above = all.slice(0, at).filter(({ step }) => Math.abs(step - finding.step) < (to - from) / 25).length;
      const label = html("span", { title: finding.title, style: `top:${17 * above}px` }, finding.number);
      return mark(`cx-flag cx-${toneOf(finding)}`, this.left(finding.step + 0.5), label);
    };
    const range = ([start, stop, name]) => {
      [start, stop] = [Math.max(start, from), Math.min(stop, to)];
      return stop > start && mark(name, `${this.left(start)};width:${(100 * (stop - start)) / (to - from)}%`);
    };

    put(
      this.area,
      div(
        "cx-curves",
        div("cx-shade", drawing(0, 1, blocks(view.fate, (code) => SHADED.has(look.fates[code][0]) && fate(code)))),
        ticks(low, high, 5).map((value) => mark("cx-level", height(value), span("cx-label", value + view.unit))),
        drawing(
          -high,
          high - low,
          joints.map(joint(false)),
          view.told.map(joint("cx-told")),
        ),
        cuts.map(range),
        (view.seams ?? []).filter(inSight).map((step) => mark("cx-seam", this.left(raw ? step + 0.5 : step))),
        findings.filter(({ step }) => inSight(step)).map(flag),
      ),
      view.grippers.map(closedness),
      view.staged && bar("stage", view.stage, (code) => look.stages[code][1]),
      raw && bar("fate", view.fate, fate),
      tried && bar("tried", tried, fate),
      div(
        "cx-axis",
        ticks(from / view.fps, Math.max(to - 1, from + 1) / view.fps, this.labels).map((t) =>
          mark("cx-tick", this.left(t * view.fps + 0.5), `${t} s`),
        ),
      ),
      this.cursor,
    );

    const key = (title, names, codes) =>
      span(
        "cx-key",
        html("b", {}, title),
        names.map(([name, colour], code) => codes.has(code) && span("", swatch(colour), name)),
      );
    put(
      this.legend,
      view.staged && key("Stage", look.stages, new Set(view.stage)),
      (raw || tried) && key("Fate", look.fates, new Set([...view.fate, ...(tried ?? [])])),
      span(
        "cx-key",
        view.seams ? view.seams.length > 0 && span("", html("i", { class: "cx-seam-key" }), "seam") : "seams unknown",
        view.told.length > 0 && span("", html("i", { class: "cx-told-key" }), "action"),
        findings.length > 0 && span("", html("i", { class: "cx-seam-key cx-flag cx-warn" }), "finding"),
      ),
      span("cx-axis-title", raw ? "time in the run" : "time in the episode"),
    );
  }
}
