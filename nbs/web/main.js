// Puts the parts together, keeps them up to date, and handles the keyboard.

const KEY_HELP = [
  ["↑ ↓", "run"],
  ["← →", "step"],
  ["Space", "play"],
  ["S", "seam"],
  ["F", "finding"],
  ["V", "episode or raw"],
  ["C", "camera"],
  ["G", "sheet"],
  ["I O", "ends of a cut"],
  ["+ −", "zoom"],
  ["Esc", "leave a field"],
];

function headline({ name, simulated, totals, verdict, runs }) {
  const pending = runs.filter((run) => run.pending).length;
  return [
    html("h3", {}, wrapping(name)),
    verdict && html("span", { class: `cx-tag cx-${verdict[0]}`, title: verdict[2] }, verdict[1]),
    span(
      "cx-muted cx-grow",
      `${counted(totals.episodes, simulated ? "simulated episode" : "episode")}, ${counted(totals.steps, "step")}`,
    ),
    pending > 0 && span("cx-tag cx-pending", `Build to apply your decisions on ${counted(pending, "run")}`),
  ];
}

/** What a key does, or nothing where it belongs to a field, a button or JupyterLab. */
function keyAction(event, { root, list, sheet, player, deciding }) {
  const { target, shiftKey } = event;
  const key = event.key.length === 1 ? event.key.toLowerCase() : event.key;
  if (event.ctrlKey || event.metaKey || event.altKey) return null;
  if (key === "Escape") return () => root.focus({ preventScroll: true });
  const runKeys = { ArrowUp: () => list.move(-1), ArrowDown: () => list.move(1) };
  if (target === list.filter) return runKeys[key];
  if (target.matches("input, select") && target !== player.slider) return null;
  if (key === " " && target.matches("button")) return null;
  if (key === "g") return () => sheet.toggle();
  if (!player.view) return runKeys[key];
  const [stride, direction] = shiftKey ? [Math.round(player.view.fps), -1] : [1, 1];
  return {
    ...runKeys,
    " ": () => player.toggle(),
    ArrowLeft: () => player.scrub(player.step - stride),
    ArrowRight: () => player.scrub(player.step + stride),
    Home: () => player.scrub(0),
    End: () => player.scrub(Infinity),
    s: () => player.toSeam(direction),
    f: () => player.toFinding(direction),
    v: () => player.prefer(player.viewName === "raw" ? "episode" : "raw"),
    c: () => player.watch(),
    i: () => deciding.mark(0),
    o: () => deciding.mark(1),
    "+": () => player.plot.zoomBy(2),
    "=": () => player.plot.zoomBy(2),
    "-": () => player.plot.zoomBy(0.5),
  }[key];
}

function render({ model, el }) {
  let [overview, stamp] = [null, null];
  const [header, notices] = [div("cx-bar cx-header", "Loading…"), div("cx-notices")];
  const waiting = note("warn cx-waiting", "Waiting for the kernel. If it was restarted, run this cell again.");
  waiting.hidden = true;
  const link = new Link(
    model,
    (heard) => heard && heard !== stamp && ((stamp = heard), loadOverview()),
    (slow) => (waiting.hidden = !slow),
  );
  const player = new Player(link);
  const trimming = new Trimming(link, player, () => deciding.preview());
  const deciding = new Deciding(link, player, () => trimming.values);
  const building = new Building(link, () => trimming.values);
  const findings = new Findings(link, player, (run, finding) => deciding.cutAsAdvised(run, finding));
  const sheet = new Sheet(link, (run) => list.choose(run));

  const loadRun = latest(async (overtaken) => {
    const run = await link.ask("details", { run: list.chosen });
    if (overtaken()) return;
    if (run.error) return void put(findings.node, note("fail", run.error));
    player.open(run, overview.look);
    deciding.open(run, overview.runs.find((row) => row.run === run.run)?.pending);
    deciding.node.inert = false;
    trimming.update();
    findings.open(run);
  });
  const list = new RunList(() => {
    deciding.node.inert = list.chosen !== deciding.run?.run; // No decision may land on the run that was open before.
    loadRun();
  });
  const loadOverview = latest(async () => {
    const answer = await link.ask("overview");
    stamp = answer.stamp;
    if (answer.error) return void put(notices, note("fail", answer.error));
    overview = answer;
    put(header, headline(overview), trimming.changes, sheet.button, building.button, button("Reload", "Read the dataset again", loadOverview));
    const folded = (title, sentences) =>
      sentences.length > 0 && html("details", { class: "cx-hint" }, html("summary", {}, title), sentences.map((one) => div("", one)));
    put(
      notices,
      overview.notices.map((text) => note("warn", text)),
      folded(`${counted(overview.notes.length, "note")} on the dataset`, overview.notes),
      folded("What was inferred", overview.inferred),
    );
    if (overview.building) building.follow();
    trimming.load(overview);
    list.setRuns(overview.runs);
    sheet.setRuns(overview.runs);
    const [first] = overview.runs;
    if (overview.runs.some((run) => run.run === list.chosen)) loadRun();
    else if (first) list.choose(first.run);
  });

  deciding.node.inert = true;
  const root = html(
    "div",
    {
      class: "cx tex2jax_ignore mathjax_ignore",
      tabindex: 0,
      role: "application",
      "aria-label": "Dataset explorer",
      "data-lm-suppress-shortcuts": "true", // Or a letter would change the notebook's cell.
      onpointerenter: () => overview && link.ask("stamp"),
      onkeydown: (event) => {
        const act = keyAction(event, { root, list, sheet, player, deciding });
        if (!act) return;
        event.preventDefault();
        event.stopPropagation();
        act();
      },
    },
    header,
    waiting,
    notices,
    building.node,
    sheet.node,
    div("cx-top", list.node, player.screen, player.controls, deciding.node),
    div("cx-panels", findings.node, trimming.node),
    div("cx-help", KEY_HELP.map(([keys, what]) => span("", keys.split(" ").map((key) => html("kbd", {}, key)), what))),
  );
  el.append(root);
  loadOverview();
  return () => {
    player.pause();
    link.close();
  };
}

export default { render };
