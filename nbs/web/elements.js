// Small helpers. Every string reaches the page as a text node or an attribute, never as markup.

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (value !== false && value != null) node.setAttribute(name, value === true ? "" : value);
  }
  return put(node, children);
}

/** Replace the children of `node`. Lists are flattened, and false, null and "" are dropped. */
function put(node, ...children) {
  node.replaceChildren(...children.flat(Infinity).filter((child) => child || child === 0));
  return node;
}

/**
 * As `put`, for what changes with every move of the cursor and has no listeners. Only the differences reach the page:
 * a new element makes the browser match all of JupyterLab's style rules again, and new words do not.
 */
function refresh(node, ...children) {
  const [old, fresh] = [node.childNodes, put(document.createDocumentFragment(), children).childNodes].map((list) => [...list]);
  if (old.length !== fresh.length) return put(node, fresh);
  fresh.forEach((child, at) => {
    if (old[at].isEqualNode(child)) return;
    if (old[at] instanceof Text && child instanceof Text) old[at].data = child.data;
    else if (old[at].cloneNode().isEqualNode(child.cloneNode())) refresh(old[at], [...child.childNodes]);
    else old[at].replaceWith(child);
  });
  return node;
}

const html = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const div = (name, ...children) => html("div", { class: name }, children);
const span = (name, ...children) => html("span", { class: name }, children);
const button = (label, title, onclick) => html("button", { type: "button", title, onclick }, label);
/** A button that changes something. The second click of a double click would land on whatever has taken its place. */
const action = (label, title, act) => button(label, title, (event) => event.detail > 1 || act(event));
/** Text that may wrap between the words of a run's name or a path, which have no spaces. */
const wrapping = (text) => text.split(/(?<=[_/,])(?=\S)/).flatMap((part, at) => [at > 0 && html("wbr"), part]);
const swatch = (colour) => html("i", { class: "cx-swatch", style: `background:${colour}` });
const note = (tone, ...children) =>
  div(`cx-note cx-${tone}`, children.map((child) => (typeof child === "string" ? wrapping(child) : child)));

const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
const whole = (value) => value.toLocaleString("en");
const counted = (count, noun) => `${whole(count)} ${noun}${count === 1 ? "" : "s"}`;
const seconds = (value) => `${value.toFixed(1)} s`;

/** The position in sorted `times` nearest to `time`. */
function nearest(times, time) {
  const after = times.findIndex((t) => t >= time);
  if (after < 0) return times.length - 1;
  return after > 0 && time - times[after - 1] <= times[after] - time ? after - 1 : after;
}

/** Decode a JPEG that arrived as a binary buffer. */
async function decoded(buffer) {
  if (!window.ImageDecoder) return createImageBitmap(new Blob([buffer], { type: "image/jpeg" }));
  const decoder = new ImageDecoder({ data: buffer, type: "image/jpeg" }); // A blob would travel through another process.
  return (await decoder.decode().finally(() => decoder.close())).image;
}

function paint(canvas, bitmap) {
  const [width, height] = [bitmap.displayWidth ?? bitmap.width, bitmap.displayHeight ?? bitmap.height];
  if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
  canvas.getContext("2d").drawImage(bitmap, 0, 0);
  bitmap.close();
  return canvas;
}

/** A name in three parts, cut at two positions. Where room is short, the first gives way, and then the second. */
const nameParts = (name, first, second) =>
  [name.slice(0, first), name.slice(first, second), name.slice(second)].map((part, at) => part && span(`cx-part${at}`, part));

/** A small picture with a caption. */
const still = (bitmap, label, caption) =>
  html("figure", {}, paint(html("canvas", { role: "img", "aria-label": label }), bitmap), html("figcaption", {}, caption));

const toneOf = (finding) => (finding.accepted || finding.severity === "note" ? "plain" : finding.severity);
