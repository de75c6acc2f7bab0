// Correcting a clip's shapes by hand, and saving them as the annotations of its clip.json.

import { download, part, write } from "./dom.js";
import { editable } from "./shape.js";

const SUGGESTIONS = 15;

// A site's own keys go back as they came, and that includes numbers too long for a double.
const exactly = (_, value, { source } = {}) => (source && typeof value === "number" ? JSON.rawJSON(source) : value);

export class Correcting {
  #review;
  #text = "{}";
  #kept = {};
  #suggested = [];
  #task = null;
  #diagnostic = null;
  #svg = null;

  constructor(review) {
    this.#review = review;
    part("correct").onclick = () => this.#switch(part("correcting").hidden);
    part("next-suggested").onclick = () => this.#next();
    part("save-shapes").onclick = () => this.#save();
  }

  /** A zip is left alone, since its clip.json cannot be read here and its keys would be lost. */
  async allow({ pictures, info }) {
    this.#text = info ? await info.text() : "{}";
    const stated = JSON.parse(this.#text);
    const { frames, results } = this.#review;
    const attempt = results.find(({ attempt }) => attempt.best_frame)?.attempt;
    this.#task = stated.task?.trim().toLowerCase() || attempt?.task;
    this.#diagnostic = Number(stated.diagnostic_frame ?? (attempt?.chosen ?? attempt?.best_frame)?.frame);
    this.stored = stated.annotations ?? {};
    const sizeOf = ({ score }) => score[this.#task]?.circumference_px ?? score[this.#task]?.length_px;
    // The diagnostic frame, and then an even spread from the largest section to the smallest.
    const outlined = frames.filter((frame) => sizeOf(frame) && frame.score.state === "live").sort((a, b) => sizeOf(b) - sizeOf(a));
    const spread = outlined.filter((_, rank) => rank % Math.ceil(outlined.length / SUGGESTIONS) === 0);
    const diagnostic = frames.filter(({ score }) => score.frame === this.#diagnostic);
    this.#suggested = [...new Set([...diagnostic, ...spread])].map((frame) => frames.indexOf(frame));
    part("correct").disabled = !outlined.length || /\.zip$/i.test(pictures[0].name);
  }

  clear() {
    [this.#kept, this.#suggested] = [{}, []];
    this.#switch(false);
    part("correct").disabled = part("save-shapes").disabled = true;
    write(part("corrected"), "");
  }

  /** Put the frame's shape over it: as corrected, as stored, or as the model drew it. */
  follow(score) {
    this.#svg?.remove();
    if (part("correcting").hidden) return;
    const found = score[this.#task];
    const given = this.#kept[score.frame] ?? this.stored[score.frame] ?? found.ellipse ?? found.segment;
    part("keep-shape").disabled = !given;
    if (!given) return;
    const shape = { ...given };
    const keep = () => {
      this.#kept[score.frame] = shape;
      part("save-shapes").disabled = false;
      write(part("corrected"), `Shapes kept: ${Object.keys(this.#kept).length}`);
    };
    part("keep-shape").onclick = keep;
    this.#svg = editable(shape, score.crop, keep);
    this.#review.display.part(".picture").after(this.#svg);
  }

  #switch(on) {
    part("correct").ariaPressed = on;
    part("correcting").hidden = !on;
    this.#review.display.outlines = !on;
    this.#svg?.remove();
    if (on) this.#review.goTo(this.#suggested[0]);
  }

  #next() {
    const now = this.#suggested.indexOf(this.#review.place);
    this.#review.goTo(this.#suggested[(now + 1) % this.#suggested.length]);
  }

  #save() {
    const info = JSON.parse(this.#text, exactly);
    info.annotations = { ...info.annotations, ...this.#kept };
    info.task ||= this.#task;
    if (!Number.isNaN(this.#diagnostic)) info.diagnostic_frame ??= this.#diagnostic;
    download("clip.json", `${JSON.stringify(info, null, 2)}\n`);
    write(part("corrected"), "Saved. Put it in the clip's folder.");
  }
}
