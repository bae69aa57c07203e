// The open run's findings, each with the pictures that show it.

class Findings {
  /** `onCut` hears a finding whose advised cut is to be made. */
  constructor(link, player, onCut) {
    Object.assign(this, { link, player, onCut, run: null, strips: [] });
    this.node = html("section", { "aria-label": "Findings" });
    this.illustrate = latest((overtaken) => this.fetchStills(overtaken));
  }

  open(run) {
    const { player } = this;
    this.run = run;
    this.strips = run.findings.map(() => div("cx-sides"));
    const cut = (finding) => {
      const range = finding.cut.map((end) => +end.toFixed(2)).join(" to ");
      const made = action(`Cut ${range} s`, "Make the cut that this finding advises", async () => {
        made.disabled = true;
        made.disabled = await this.onCut(run, finding);
      });
      made.disabled = finding.cutMade || Boolean(run.cutWarning);
      return made;
    };
    const item = (finding, at) =>
      div(
        "cx-finding",
        div(
          "cx-bar",
          span(`cx-tag cx-${toneOf(finding)}`, at + 1),
          html("b", { class: "cx-grow" }, finding.title),
          player.reaches(finding) && button(`Go to ${seconds(finding.t)}`, "Move the cursor there", () => player.goTo(finding)),
          finding.cut && cut(finding),
        ),
        this.strips[at],
        wrapping(finding.message),
        span("cx-muted", ` (${finding.code}: ${finding.accepted ? "accepted" : finding.severity})`),
      );
    put(
      this.node,
      html("h4", {}, "Findings"),
      !run.used && note("fail", html("b", {}, wrapping(`Left out: ${run.reason}`)), run.meaning && div("", run.meaning)),
      run.notices.map((text) => note("warn", text)),
      run.findings.map(item),
      run.used && !run.findings.length && div("cx-muted", "None."),
    );
    this.illustrate();
  }

  async fetchStills(overtaken) {
    const { run, strips } = this;
    for (const [at, { steps, title, camera }] of run.findings.entries()) {
      if (!steps.length) continue;
      const { pictures } = await this.link.ask("stills", { run: run.run, steps, camera });
      const bitmaps = await Promise.all(pictures.map(decoded)).catch(() => []);
      if (overtaken()) return;
      const times = steps.map((step) => seconds(run.views.raw.t[step]));
      put(strips[at], bitmaps.map((bitmap, side) => still(bitmap, `${title}, at ${times[side]}`, times[side])));
    }
  }
}
