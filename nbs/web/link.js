// Questions to the kernel, and their answers.

class Link {
  /** `onStamp` hears the dataset's stamp with each answer, and `onWaiting` whether the kernel is slow to give one. */
  constructor(model, onStamp, onWaiting) {
    this.model = model;
    this.waiting = new Map();
    this.name = Math.random().toString(36).slice(2); // Two views of one widget hear each other's answers.
    this.count = 0;
    this.hear = (answer, pictures) => {
      const asked = this.waiting.get(answer.id);
      if (!asked) return;
      this.waiting.delete(answer.id);
      clearTimeout(asked.timer);
      onWaiting(false);
      asked.resolve({ ...answer, pictures });
      if (asked.question !== "overview") onStamp(answer.stamp);
    };
    this.onWaiting = onWaiting;
    model.on("msg:custom", this.hear);
  }

  ask(question, details = {}) {
    const id = `${this.name}-${this.count++}`;
    return new Promise((resolve) => {
      this.waiting.set(id, { resolve, question, timer: setTimeout(() => this.onWaiting(true), 3000) });
      this.model.send({ id, question, details });
    });
  }

  close() {
    this.model.off("msg:custom", this.hear);
    this.ask = () => new Promise(() => {});
  }
}

/**
 * Make `job` run one at a time. Calls during a run are merged into one more run, so nothing queues up behind a fast
 * hand. The job gets a function that says whether it has been overtaken, and runs again when it returns true.
 */
function latest(job) {
  let running = false;
  let again = false;
  return async () => {
    again = true;
    if (running) return;
    running = true;
    try {
      while (again) {
        again = false;
        if (await job(() => again)) again = true;
      }
    } finally {
      running = false;
    }
  };
}
