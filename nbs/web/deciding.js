// Rejecting, accepting and cutting, and undoing each.

function seamText({ jump, joint, excess, gripper, warns }, unit) {
  const size = (value) => `${unit ? value.toFixed(1) : +value.toPrecision(2)}${unit}`;
  const beyond = excess > 0 ? `${size(excess)} more than` : "no more than";
  return [
    `Leaves a jump of ${size(jump)} in ${joint}, ${beyond} an ordinary step.`,
    gripper && " The gripper differs across it.",
    warns && " The run gets a warning.",
  ];
}

class Deciding {
  /** `values` gives the thresholds that are being tried. */
  constructor(link, player, values) {
    Object.assign(this, { link, player, values, run: null, busy: false });
    this.preview = latest((overtaken) => this.tryCut(overtaken));
    this.note = html("input", { type: "text", class: "cx-grow", placeholder: "Note: why?", "aria-label": "Note" });
    this.reject = action("Reject run", "Leave this run out of every build", () => this.decide("reject"));
    this.accept = action("Accept run", "Use this run despite its findings", () => this.decide("accept"));
    this.cut = action("Cut", "Remove this range from the episode", () => this.decide("cut"));
    this.ends = ["start", "end"].map((name) =>
      html("input", { type: "number", min: 0, step: 0.1, "aria-label": `Cut ${name}`, oninput: () => this.select() }),
    );
    this.outcome = html("div", { class: "cx-outcome", "aria-live": "polite" });
    this.whyNot = div("cx-hint");
    this.error = html("div", { role: "alert" });
    this.list = div("cx-decisions");
    this.node = html(
      "section",
      { "aria-label": "Decide", class: "cx-decide" },
      div("cx-bar", html("h4", {}, "Decide"), this.note),
      div("cx-bar", this.reject, this.accept, this.whyNot),
      div(
        "cx-bar",
        button("From", "Start the cut at the cursor (I)", () => this.mark(0)),
        this.ends[0],
        button("To", "End the cut at the cursor (O)", () => this.mark(1)),
        this.ends[1],
        "s",
        this.cut,
      ),
      this.error,
      this.list,
      this.outcome,
    );
  }

  open(run, pending) {
    if (run.run !== this.run?.run) this.clear();
    this.run = run;
    this.reject.disabled = run.decisions.some(({ stored }) => stored.action === "reject");
    this.accept.disabled = Boolean(run.whyNotAccept);
    put(this.whyNot, run.whyNotAccept);
    const item = ({ stored, text }) =>
      div(
        "cx-decision",
        div("cx-grow", html("b", {}, text), stored.note && div("cx-said", stored.note)),
        action("Undo", `Undo: ${text}`, ({ target }) => {
          if (!this.busy) target.disabled = true; // It stays until the list has been read again.
          this.send("undo", { stored }).then((done) => (target.disabled = done));
        }),
      );
    put(this.list, run.decisions.map(item), pending && div("cx-muted", "Saved. It takes effect at the next build."));
    this.select();
  }

  clear() {
    for (const input of [this.note, ...this.ends]) input.value = "";
    this.cut.disabled = true;
    put(this.error);
  }

  mark(end) {
    const { time } = this.player;
    put(this.error, time === undefined && note("warn", "Cuts are times of the run. Mark them in the raw view."));
    if (time === undefined) return;
    this.ends[end].value = time;
    this.select();
  }

  get range() {
    const [start, end] = this.ends.map((input) => input.valueAsNumber);
    return Number.isFinite(start + end) ? { start, end } : null;
  }

  select() {
    const { range } = this;
    this.cut.disabled = !range || range.start >= range.end;
    this.player.selection = range && [range.start, range.end];
    this.player.redraw();
    this.preview();
  }

  async tryCut(overtaken) {
    const { run, range } = this;
    if (!range) return void put(this.outcome, div("cx-hint", "From and To take the cursor's time in the run."));
    const asked = { run: run.run, ...range, values: this.values(), camera: this.player.camera };
    const { error, before, after, seam, reason, pictures } = await this.link.ask("cut", asked);
    const bitmaps = await Promise.all(pictures.map(decoded));
    if (overtaken()) return;
    const side = (bitmap, at) => {
      const when = at ? "after" : "before";
      return still(bitmap, `The picture ${when} the cut`, `${when}, ${seconds(seam.times[at])}`);
    };
    put(
      this.outcome,
      error
        ? note("warn", error)
        : note(
            seam?.warns ? "warn" : "good",
            `Steps kept: ${whole(before)} → ${whole(after)}. `,
            seam ? seamText(seam, this.player.view.unit) : "Leaves no seam.",
          ),
      !error && reason !== "ok" && note("fail", `With this cut the run is left out: ${reason}`),
      run.cutWarning && note("fail", run.cutWarning),
      div("cx-sides", bitmaps.map(side)),
    );
  }

  decide(action) {
    this.send("decide", { run: this.run.run, action, note: this.note.value, ...(action === "cut" && this.range) });
  }

  cutAsAdvised({ run }, { code, cut: [start, end] }) {
    return this.send("decide", { run, action: "cut", note: code, start, end });
  }

  /** Whether it was done. The answer's new stamp makes the page load again. */
  async send(question, details) {
    if (this.busy) return false;
    this.busy = true;
    this.node.closest(".cx").focus({ preventScroll: true }); // The pressed button is about to be disabled or removed.
    const { error } = await this.link.ask(question, details);
    this.busy = false;
    put(this.error, error && note("fail", error));
    if (!error && question === "decide" && details.run === this.run.run) this.clear();
    return !error;
  }
}
