// A picture with its task cards, its timeline and the verdict on a freeze. Each view has its own.

import { part, showImage, write } from "./dom.js";
import { Picture } from "./picture.js";
import { TaskCard } from "./task.js";
import { drawTimeline } from "./timeline.js";
import { percent, size } from "./words.js";

export class Display {
  #picture;
  #cards = [];
  #shown = null;
  #timeline = null;
  #outlines = true;

  /** Without `onDiscard`, results cannot be discarded. */
  constructor(root, { onGood, onDiscard } = {}) {
    root.append(part("display").content.cloneNode(true));
    Object.assign(this, { root, onGood, onDiscard, titles: {}, tasks: [] });
    this.#picture = new Picture(this.part(".picture"));
    new ResizeObserver(() => this.#draw()).observe(this.part(".timeline"));
  }

  part(selector) {
    return this.root.querySelector(selector);
  }

  /** Forget everything, and start again with the tasks that have these titles. */
  reset(titles = this.titles) {
    this.showResults(() => null);
    Object.assign(this, { titles, tasks: Object.keys(titles) });
    this.#cards = this.tasks.map((task) => new TaskCard(task, titles[task], this));
    this.part(".tasks").replaceChildren(...this.#cards.map((card) => card.element));
    this.#shown = this.#timeline = null;
    this.showVerdict(null);
    this.#paint();
    this.#draw();
  }

  /** `atOnce` is for a clip, where each frame stands alone. */
  show(score, jpeg, { atOnce = false } = {}) {
    this.root.dataset.stream = "live";
    write(this.part(".veil"), score.state === "no_signal" && "No ultrasound picture");
    this.part(".frozen").hidden = score.state !== "frozen";
    this.#shown = jpeg && { jpeg, score };
    this.#paint();
    for (const card of this.#cards) card.update(score[card.task], atOnce);
  }

  /** `timeline` is as `drawTimeline` takes it, and `skill` has the figures to state beside it. */
  showSkill(timeline, skill) {
    for (const name of ["pos", "acc"]) write(this.part(`.${name} output`), percent(skill?.[name]));
    this.#timeline = timeline;
    this.#draw();
  }

  /** `resultOf` gives a task's { attempt, pictures, place }, or null. */
  showResults(resultOf) {
    for (const card of this.#cards) card.showResult(resultOf(card.task));
  }

  /** The frozen frame beside the best one passed through, with the difference and the reason. */
  showVerdict(result) {
    const { attempt, pictures = {} } = result ?? {};
    this.part(".verdict-panel").hidden = !pictures.chosen;
    for (const kind of ["chosen", "best"]) {
      this.part(`.${kind}`).hidden = !pictures[kind];
      showImage(this.part(`.${kind} img`), pictures[kind]);
    }
    if (!pictures.chosen) return;
    const { positive, delta } = attempt.chosen;
    const difference = delta === null ? "" : `, ${percent(delta)} from the best`;
    this.part(".chosen").classList.toggle("fit", positive);
    write(this.part(".chosen figcaption"), `Your frame: ${positive ? "fit" : "not fit"}${difference}`);
    write(this.part(".best figcaption"), `Best passed through ${size(attempt.measurement)}`);
    write(this.part(".debrief"), attempt.debrief);
  }

  /** Say that what is on screen is no longer live, and why. */
  goStale(reason) {
    this.root.dataset.stream = "stale";
    write(this.part(".veil"), reason);
    this.part(".frozen").hidden = true;
    for (const card of this.#cards) card.goStale();
    this.showSkill(this.#timeline, null);
    this.#paint();
  }

  /** The frame on display, as { jpeg, score }, or null. */
  get shown() {
    return this.#shown;
  }

  set outlines(shown) {
    this.#outlines = shown;
    this.#paint();
  }

  #paint() {
    if (!this.#shown) return this.#picture.clear();
    const { jpeg, score } = this.#shown;
    const tasks = this.#outlines && this.root.dataset.stream === "live" ? this.tasks : [];
    this.#picture.show(jpeg, score.crop, tasks.map((task) => score[task]));
  }

  #draw() {
    cancelAnimationFrame(this.drawing);
    this.drawing = requestAnimationFrame(() => drawTimeline(this.part(".timeline"), this.#timeline));
  }
}
