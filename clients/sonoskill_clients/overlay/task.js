// One task's card: the indicator with its guidance, and the result so far.

import { Calm } from "./calm.js";
import { part, showImage, write } from "./dom.js";
import { GUIDES, VERDICTS, interval, outcome, reason, size } from "./words.js";

const STATE_FRAMES = 10;
const REASON_FRAMES = 24;
const GUIDE_FRAMES = 6;
const DIGITS_EVERY_MS = 300;
const LEAST_TURN_DEG = 5;

export class TaskCard {
  #state;
  #reason;
  #guide;
  #digitsAt = 0;

  constructor(task, title, { onGood, onDiscard }) {
    Object.assign(this, { task, onGood, onDiscard });
    this.element = part("task").content.firstElementChild.cloneNode(true);
    this.element.dataset.task = task;
    this.#write("h2", title);
    this.#part(".discard").hidden = !onDiscard;
    this.goStale();
  }

  update(found, atOnce) {
    const before = this.#state.value;
    const state = this.#state.push(found.positive ? "good" : found.hint ? "adjust" : "absent", atOnce);
    const guide = this.#guide.push(GUIDES[found.guide] ?? null, atOnce);
    if (found.hint) this.#reason.push(reason(found), atOnce || this.#reason.value === null);
    if (state === "good" && before !== "good" && !atOnce) this.onGood?.();
    if (state !== "adjust" && state !== before) this.#reason = new Calm(REASON_FRAMES, null);
    this.element.dataset.state = state;
    this.#write(".verdict", (state === "adjust" && guide) || VERDICTS[state]);

    if (!atOnce && state === before && performance.now() - this.#digitsAt < DIGITS_EVERY_MS) return;
    this.#digitsAt = performance.now();
    const turn = found.angle_to_best_deg >= LEAST_TURN_DEG ? `, ${Math.round(found.angle_to_best_deg)}° from best` : "";
    if (state !== "good") this.#write(".detail", state === "adjust" && this.#reason.value + turn);
    else if (found.positive) this.#write(".detail", size(found));
  }

  showResult(result) {
    this.#part(".result").hidden = !result;
    showImage(this.#part(".result img"), result?.pictures.best);
    this.#write(".attempt", result && outcome(result.attempt));
    this.#write(".interval", result && (result.disagrees ? "Attempts disagree, as twins might." : interval(result.attempt)));
    this.#part(".discard").onclick = () => this.onDiscard(result.place);
  }

  goStale() {
    this.#state = new Calm(STATE_FRAMES, "absent");
    this.#reason = new Calm(REASON_FRAMES, null);
    this.#guide = new Calm(GUIDE_FRAMES, null);
    this.element.dataset.state = "absent";
    this.#write(".verdict", VERDICTS.unknown);
    this.#write(".detail", "");
  }

  #part(selector) {
    return this.element.querySelector(selector);
  }

  #write(selector, text) {
    write(this.#part(selector), text);
  }
}
