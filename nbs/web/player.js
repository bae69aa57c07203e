// The picture, the controls and the plot of the open run.

const REACH = [30, 150]; // Steps either side of the cursor to fetch in advance, first and then.
const OVERVIEW = 300; // Steps spread over a raw run, fetched last, so that dragging need not wait for the video.
const REST = 50; // Milliseconds after which a hand that was fast is looked at again.
const BATCH = 20; // Pictures in one answer.
const CAPACITY = 1000; // Pictures kept in the browser.

class Player {
  constructor(link) {
    Object.assign(this, { link, run: null, viewName: "episode", preferred: "episode", camera: null, step: 0, clock: null });
    Object.assign(this, { tried: null, selection: null, shown: null, standIn: null, asked: null, cache: new Map() });
    this.plot = new Plot((step) => this.scrub(step));
    this.canvas = html("canvas", { role: "img", "aria-label": "The camera's picture at the cursor" });
    this.overlay = div("cx-overlay");
    this.caption = div("cx-caption");
    this.cameras = html("select", { "aria-label": "Camera", onchange: () => this.watch(this.cameras.value) });
    this.screen = div("cx-screen", this.canvas, this.overlay, div("cx-under", this.caption, this.cameras));
    this.slider = html("input", { type: "range", "aria-label": "Step", oninput: () => this.scrub(+this.slider.value) });
    this.playButton = button("Play", "Play or pause (Space)", () => this.toggle());
    this.playButton.className = "cx-play";
    this.speed = html(
      "select",
      { "aria-label": "Speed", onchange: () => this.clock && this.play() },
      [0.25, 0.5, 1, 2, 4].map((value) => html("option", { value, selected: value === 1 }, `${value}×`)),
    );
    this.viewButtons = {
      episode: button("Episode", "The steps that are trained on (V)", () => this.prefer("episode")),
      raw: button("Raw run", "Everything that was recorded (V)", () => this.prefer("raw")),
    };
    this.seamButton = button("Seam", "The next seam (S; with Shift, the previous)", () => this.toSeam(1));
    this.findingButton = button("Finding", "The next finding (F; with Shift, the previous)", () => this.toFinding(1));
    this.position = div("cx-position");
    this.controls = div(
      "cx-player",
      div(
        "cx-bar",
        span("cx-switch", Object.values(this.viewButtons)),
        this.playButton,
        this.speed,
        this.seamButton,
        this.findingButton,
        span(
          "cx-switch",
          button("−", "Zoom out (-)", () => this.plot.zoomBy(0.5)),
          button("+", "Zoom in (+)", () => this.plot.zoomBy(2)),
        ),
      ),
      this.position,
      div("cx-slider", this.slider),
      this.plot.node,
    );
    this.controls.hidden = true;
    this.fetch = latest(() => this.fetchPictures());
    this.display = latest(() => this.displayPicture());
  }

  get view() {
    return this.run?.views[this.viewName];
  }

  /** The cursor in seconds after the run's start; undefined in an episode that does not record that. */
  get time() {
    return this.view?.t?.[this.step];
  }

  /** Show a run. The cursor stays where it is when the same run is loaded again. */
  open(run, look) {
    const same = run.run === this.run?.run;
    const [time, step] = same ? [this.time, this.step] : [undefined, 0];
    if (!same) {
      this.pause();
      Object.assign(this, { selection: null, viewName: this.preferred });
      this.plot.zoom = 1;
      this.canvas.width = 0;
    }
    Object.assign(this, { run, look, tried: null });
    this.show(run.views[this.viewName] ? this.viewName : Object.keys(run.views)[0], time, step);
  }

  prefer(name) {
    if (!this.run?.views[name]) return;
    this.preferred = name;
    this.show(name, this.time, 0);
  }

  /** Switch to a camera, or to the next one. The choice outlasts a change of run. */
  watch(camera) {
    const { cameras } = this.view;
    this.camera = camera ?? cameras[(cameras.indexOf(this.camera) + 1) % cameras.length];
    this.show(this.viewName, undefined, this.step);
  }

  show(name, time, step) {
    Object.assign(this, { viewName: name, cache: new Map(), shown: null, standIn: null });
    this.controls.hidden = !this.view;
    const cameras = this.view?.cameras ?? [];
    if (!cameras.includes(this.camera)) [this.camera] = cameras;
    put(this.cameras, cameras.map((value) => html("option", { value, selected: value === this.camera }, value)));
    this.cameras.hidden = cameras.length < 2;
    if (!this.view) {
      this.pause();
      put(this.caption);
      return this.blank("There is no episode or recording to show.");
    }
    for (const [other, control] of Object.entries(this.viewButtons)) {
      control.setAttribute("aria-pressed", other === name);
      control.disabled = !this.run.views[other];
    }
    this.seamButton.disabled = !this.view.seams?.length;
    this.findingButton.disabled = !this.run.findings.some((finding) => this.reaches(finding));
    this.slider.max = this.view.stage.length - 1;
    this.redraw();
    this.seek(time !== undefined && this.view.t ? nearest(this.view.t, time) : step);
    if (this.clock) this.play();
  }

  redraw() {
    const { view, run } = this;
    if (!view) return;
    const steps = ([start, end], name) => [
      view.t.filter((t) => t < start - 0.001).length,
      view.t.filter((t) => t <= end + 0.001).length,
      name,
    ];
    const numbered = run.findings.map((finding, at) => ({ ...finding, number: at + 1 }));
    const timed = view.t ? numbered.filter((finding) => finding.t != null) : [];
    const decided = view.t ? run.decisions.map(({ stored }) => stored).filter(({ action }) => action === "cut") : [];
    const cuts = decided.map(({ start, end }) => steps([start - run.t0, end - run.t0], "cx-cut"));
    if (view.t && this.selection) cuts.push(steps(this.selection, "cx-cut cx-selection"));
    this.plot.setScene({
      view,
      cuts,
      look: this.look,
      raw: this.viewName === "raw",
      findings: timed.map((finding) => ({ ...finding, step: nearest(view.t, finding.t) })),
      tried: this.tried?.[this.viewName],
    });
  }

  scrub(step) {
    this.pause();
    this.seek(step);
  }

  seek(step) {
    const { view, look } = this;
    if (!view) return;
    const last = view.stage.length - 1;
    this.slider.value = this.step = step = clamp(step, 0, last);
    this.plot.moveTo(step);
    const [stage, fate] = [look.stages[view.stage[step]], look.fates[view.fate[step]]];
    const kept = this.run.used ? "kept" : "would be kept";
    refresh(this.caption, span("cx-name", nameParts(this.run.run, 0, this.run.run.search(/(?<=^|[_\-. ]).{1,24}$|.{1,12}$/u))));
    refresh(
      this.position,
      span("", `step ${step} / ${last}`, view.t && ` · ${seconds(view.t[step])} into the run`),
      view.staged && span("", swatch(stage[1]), stage[0]),
      this.viewName === "raw" && span("", swatch(fate[1]), view.fate[step] ? `removed: ${fate[0]}` : kept),
    );
    this.display();
    this.fetch();
  }

  blank(message) {
    this.canvas.width = 0;
    delete this.canvas.dataset.shows;
    this.overlay.className = "cx-overlay cx-empty";
    put(this.overlay, span("", wrapping(message)));
  }

  /** The steps between two of those that are spread over the run. */
  get stride() {
    return Math.ceil(this.view.stage.length / OVERVIEW);
  }

  inOverview(step) {
    return this.viewName === "raw" && step % this.stride === 0;
  }

  /** The next steps to fetch in advance: the near ones first, and each stretch in the video's own order. */
  missing() {
    const { step, cache } = this;
    const found = new Set();
    for (const reach of REACH) {
      const [first, last] = [Math.max(step - reach, 0), Math.min(step + reach, this.view.stage.length - 1)];
      for (let at = step; at <= last; at++) if (!cache.has(at)) found.add(at);
      for (let at = first; at < step; at++) if (!cache.has(at)) found.add(at);
    }
    for (let at = 0; at < this.view.stage.length && found.size < BATCH; at++) {
      if (this.inOverview(at) && !cache.has(at)) found.add(at);
    }
    return [...found].slice(0, BATCH);
  }

  /** One round trip: the picture at the cursor if that is still owed, else some around it. True asks for another. */
  async fetchPictures() {
    if (!this.view) return false;
    const { run, viewName: view, step, cache } = this;
    const steps = cache.has(step) ? this.missing() : [step];
    if (!steps.length || (cache.get(step)?.error && steps[0] !== step)) return false;
    const moving = !this.clock && step !== this.asked;
    const fast = moving && Math.abs(step - this.asked) > 2 * this.stride;
    this.asked = step;
    if (fast && cache.has(step - (step % this.stride))) {
      // The hand will be elsewhere before an answer comes, and there is a picture to show meanwhile.
      return new Promise((resolve) => setTimeout(resolve, REST, true));
    }
    const answer = await this.link.ask("pictures", { run: run.run, view, steps, camera: this.camera, moving });
    if (cache !== this.cache) return true;
    const got = answer.error ? [{ step: steps[0], error: answer.error }] : answer.about;
    got.forEach((about, at) => {
      const picture = { ...about, jpeg: answer.pictures[at] };
      if (about.exact || about.error) cache.set(about.step, picture);
      if (about.step === step) this.standIn = picture;
    });
    const furthest = (a, b) => Math.abs(b - this.step) - Math.abs(a - this.step);
    const spare = cache.size > CAPACITY ? [...cache.keys()].filter((at) => !this.inOverview(at)) : [];
    for (const old of spare.sort(furthest).slice(0, 2 * BATCH)) cache.delete(old);
    this.display();
    return !answer.error || step !== this.step;
  }

  /** How many seconds after the cursor a picture was taken. */
  offset(picture) {
    const { t, fps } = this.view;
    return (t ? t[picture.step] - t[this.step] : (picture.step - this.step) / fps) + (picture.off ?? 0);
  }

  /** The cursor's picture, or the nearest that is here until that comes. */
  nearestPicture() {
    if (this.cache.has(this.step)) return this.cache.get(this.step);
    let best = this.standIn?.error ? null : this.standIn;
    for (const picture of this.cache.values()) {
      if (!picture.error && (!best || Math.abs(this.offset(picture)) < Math.abs(this.offset(best)))) best = picture;
    }
    return best;
  }

  /** Paint the best picture that there is. This never waits for the kernel. */
  async displayPicture() {
    const { cache } = this;
    const picture = this.view && this.nearestPicture();
    if (!picture) return;
    if (picture !== this.shown) {
      const bitmap = picture.error ? null : await decoded(picture.jpeg).catch(() => null);
      if (cache !== this.cache) return;
      this.shown = picture;
      if (this.run.lost && picture.error === this.run.lost) return this.blank("The recording cannot be shown. Findings says why.");
      if (!bitmap) return this.blank(picture.error ?? "This picture is damaged. Build again with --force.");
      paint(this.canvas, bitmap);
      this.canvas.dataset.frame = picture.frame ?? "";
      this.canvas.dataset.shows = picture.exact ? `${this.viewName} ${picture.step} ${this.run.run}` : "";
      this.canvas.dataset.camera = this.camera;
    }
    if (!this.canvas.width) return;
    const off = this.offset(picture);
    const when = `${seconds(Math.abs(off))} ${off < 0 ? "before" : "after"} the cursor`;
    const its = picture.exact && picture.step === this.step;
    const words = its ? `The nearest frame is ${when}` : `Decoding; this is ${when}`;
    this.overlay.classList.toggle("cx-empty", false);
    refresh(this.overlay, (!picture.exact || Math.abs(off) > 0.2) && words);
  }

  toggle() {
    if (this.clock) return this.pause();
    if (this.step === this.view.stage.length - 1) this.seek(0);
    this.play();
  }

  /** Playing follows the clock, and skips the pictures that would come late. */
  play() {
    this.pause();
    const [began, first, rate] = [performance.now(), this.step, (this.view.fps * this.speed.value) / 1000];
    this.clock = setInterval(() => {
      const step = first + Math.floor((performance.now() - began) * rate);
      if (step !== this.step) this.seek(step);
      if (step >= this.view.stage.length - 1) this.pause();
    }, 15);
    put(this.playButton, "Pause");
  }

  pause() {
    if (this.clock) put(this.playButton, "Play");
    clearInterval(this.clock);
    this.clock = null;
  }

  /** Go to the next of these steps in a direction, and round again from the other end. */
  cycle(steps, direction) {
    const order = [...steps].sort((a, b) => (a - b) * direction);
    if (order.length) this.scrub(order.find((step) => (step - this.step) * direction > 0) ?? order[0]);
  }

  toSeam(direction) {
    this.cycle(this.view.seams ?? [], direction);
  }

  reaches(finding) {
    return finding.t != null && Object.values(this.run.views).some((view) => view.t);
  }

  toFinding(direction) {
    const times = this.run.findings.filter((finding) => this.reaches(finding)).map(({ t }) => t);
    if (times.length && !this.view.t) this.show("raw", undefined, 0);
    this.cycle(times.map((t) => nearest(this.view.t, t)), direction);
  }

  /** Go to a finding and its camera, in the raw view if the episode has no step there. */
  goTo({ t: time, camera }) {
    this.camera = camera ?? this.camera;
    const { t, fps } = this.view;
    this.pause();
    this.show(t && Math.abs(t[nearest(t, time)] - time) <= 1 / fps ? this.viewName : "raw", time, 0);
  }
}
