// Building the dataset again, with a progress bar.

class Building {
  /** `values` gives the thresholds to build with. */
  constructor(link, values) {
    Object.assign(this, { link, values });
    this.button = action("Build", "Build again, with your decisions and the thresholds below", () => this.start());
    this.follow = latest(() => this.showProgress());
    this.node = html("div", { class: "cx-building", "aria-live": "polite" });
  }

  async start() {
    this.button.disabled = true;
    const { error } = await this.link.ask("build", { tried: this.values() });
    if (!error) return this.follow();
    put(this.node, note("fail", error));
    this.button.disabled = false;
  }

  /** The last answer's new stamp makes the page load again. */
  async showProgress() {
    this.button.disabled = true;
    for (;;) {
      const { status, done, of, said } = await this.link.ask("progress");
      if (status !== null) {
        await this.link.ask("stamp");
        this.button.disabled = false;
        const summary = html("summary", {}, status ? "The build needs your attention." : "The build is done.");
        const details = html("details", { open: status !== 0 }, summary, div("cx-said", wrapping(said.join("\n"))));
        return void put(this.node, note(status ? "fail" : "good", details));
      }
      const doing = !of ? "Starting…" : done < of ? `Building: ${whole(done)} of ${counted(of, "run")}` : "Finishing…";
      const bar = html("progress", { class: "cx-grow", max: of || 1, value: of ? done : null, "aria-label": "Build" });
      put(this.node, div("cx-bar", bar, doing));
      await new Promise((resolve) => setTimeout(resolve, 250));
    }
  }
}
