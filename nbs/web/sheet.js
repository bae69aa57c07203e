// The first picture, the grasp and the last of every run. Only those in sight are asked for.

class Sheet {
  constructor(link, onChoose) {
    Object.assign(this, { link, onChoose, runs: [], tiles: new Map(), wanted: new Set() });
    this.node = html("div", { class: "cx-sheet", role: "group", "aria-label": "All runs at a glance", hidden: true });
    this.button = button("Sheet", "The first picture, the grasp and the last of every run (G)", () => this.toggle());
    this.fetch = latest(() => this.fetchStrips());
    this.watcher = new IntersectionObserver(
      (entries) => {
        for (const { target, isIntersecting } of entries) this.wanted[isIntersecting ? "add" : "delete"](target);
        this.fetch();
      },
      { root: this.node },
    );
  }

  toggle() {
    this.node.hidden = !this.node.hidden;
    this.button.setAttribute("aria-pressed", String(!this.node.hidden));
    this.draw();
  }

  setRuns(runs) {
    const { compare } = new Intl.Collator("en", { numeric: true });
    this.runs = [...runs].sort((a, b) => compare(a.run, b.run));
    this.draw();
  }

  /** A run keeps its tile, and so its pictures, until a build changes it. */
  draw() {
    if (this.node.hidden) return;
    const tile = (run) => {
      const key = JSON.stringify([run.run, run.reason, run.steps]);
      const made = this.tiles.get(key) ?? html("button", { type: "button", value: run.run, onclick: () => this.onChoose(run.run) });
      if (!this.tiles.has(key)) this.watcher.observe(made);
      return [key, put(made, made.querySelector("canvas"), wrapping(run.run), " ", statusTag(run))];
    };
    this.tiles = new Map(this.runs.map(tile));
    put(this.node, [...this.tiles.values()]);
  }

  async fetchStrips() {
    const tiles = [...this.wanted].slice(0, 12);
    if (!tiles.length) return false;
    const { error, pictures } = await this.link.ask("sheet", { runs: tiles.map((tile) => tile.value) });
    for (const [at, jpeg] of pictures.entries()) {
      this.watcher.unobserve(tiles[at]);
      this.wanted.delete(tiles[at]);
      const canvas = html("canvas", { role: "img", "aria-label": "The first picture, the grasp and the last" });
      if (jpeg.byteLength) tiles[at].prepend(paint(canvas, await decoded(jpeg)));
    }
    return !error;
  }
}
