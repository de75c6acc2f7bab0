// The review view: one clip, scored by the service, and nothing of any room.

import { Correcting } from "./correcting.js";
import { Display } from "./display.js";
import { make, note, part, write } from "./dom.js";
import { timelinePoint } from "./timeline.js";
import { droppedFiles, scored, sorted } from "./upload.js";
import { outcome } from "./words.js";

const STEPS = { ArrowLeft: -1, ArrowRight: 1, PageUp: -30, PageDown: 30 };

export class Review {
  titles;
  frames = [];
  results = [];
  #points = [];
  #upload = null;
  #playing = null;

  constructor() {
    this.display = new Display(part("review").querySelector("main"));
    this.correcting = new Correcting(this);
    part("scrub").oninput = () => this.goTo(this.place);
    part("play").onclick = () => this.#play(!this.#playing);
    part("cancel-scoring").onclick = () => this.#upload.abort();
    part("back").onclick = () => this.#leave();
    for (const [button, input] of [["choose-files", "file"], ["choose-folder", "folder"]]) {
      part(button).onclick = () => part(input).click();
      part(input).onchange = ({ target }) => {
        if (target.files.length) this.open([...target.files]);
        target.value = "";
      };
    }
    document.ondragover = (event) => event.preventDefault();
    document.ondrop = async (event) => {
      event.preventDefault();
      const files = await droppedFiles(event.dataTransfer);
      if (files.length) this.open(files);
    };
    document.onkeydown = (event) => {
      if (part("review").hidden || event.defaultPrevented || !(event.key in STEPS)) return;
      event.preventDefault();
      this.#play(false);
      this.goTo(this.place + STEPS[event.key]);
    };
  }

  get place() {
    return part("scrub").valueAsNumber;
  }

  enter() {
    this.#clear();
    [part("live").hidden, part("review").hidden] = [true, false];
    this.display.goStale("Choose a clip, or drop its files or its folder here");
    part("choose-files").focus();
  }

  async open(files) {
    this.enter();
    const upload = (this.#upload = new AbortController());
    try {
      const clip = sorted(files);
      write(part("clip-name"), clip.pictures[0].webkitRelativePath || clip.pictures[0].name);
      this.display.goStale("Scoring the clip…");
      part("progress").hidden = part("cancel-scoring").hidden = false;
      await this.#read(scored(clip, upload.signal));
      await this.correcting.allow(clip);
    } catch (error) {
      if (upload !== this.#upload) return;
      const cause = upload.signal.aborted ? "you cancelled it" : error.message;
      note("warning", `${this.frames.length ? "Only part of the clip was scored" : "Cannot score the clip"}: ${cause}`);
      if (!this.frames.length) this.display.goStale("No clip");
    }
    part("progress").hidden = part("cancel-scoring").hidden = true;
  }

  /** Show the frame at that place among those that have a picture. */
  goTo(place) {
    part("scrub").value = place;
    const frame = this.frames[this.place];
    if (!frame) return;
    const { score } = frame;
    // An attempt's result goes with its own frames, and with the freeze that ended it.
    const begun = this.results.filter(({ attempt }) => attempt.start <= score.time);
    const current = begun.filter(({ attempt }) => attempt.end >= score.time);
    const frozen = score.state === "frozen" && begun.findLast(({ attempt }) => attempt.chosen && attempt.end >= frame.liveAt - 2);
    const shown = frozen ? [frozen] : current;
    this.display.show(score, frame.jpeg, { atOnce: true });
    this.display.showResults((task) => shown.find(({ attempt }) => attempt.task === task));
    this.display.showVerdict(frozen || null);
    const [start, end] = [0, -1].map((index) => this.frames.at(index).score.time);
    const attempts = this.results.map(({ attempt }) => attempt);
    const timeline = { points: this.#points, start, end, attempts, cursor: score.time };
    this.display.showSkill(timeline, timelinePoint(score, this.display.tasks, score.time));
    for (const result of this.results) result.item.ariaCurrent = shown.includes(result);
    write(part("place"), `Frame ${score.frame}, ${score.time.toFixed(1)} s`);
    this.correcting.follow(score);
  }

  async #read(messages) {
    let [jpeg, liveAt] = [null, 0];
    for await (const message of messages) {
      if (message.type === "error") throw new Error(message.error);
      if (message.frameCount) part("progress").max = message.frameCount;
      if (message.type === "score") {
        liveAt = message.state === "live" ? message.time : liveAt;
        this.#addFrame({ score: message, jpeg, liveAt });
      }
      if (message.type === "attempt") this.#addAttempt(message);
      if (message.type === "pictures") this.results.at(-1).pictures = message.jpegs;
      if (message.type === "record") this.#label(message);
      jpeg = message.jpeg;
    }
    this.goTo(this.place);
  }

  #addFrame(frame) {
    const { score } = frame;
    if (!this.display.tasks.length) {
      const tasks = Object.keys(score).filter((name) => score[name]?.skill);
      this.display.reset(this.titles ?? Object.fromEntries(tasks.map((task) => [task, task.toUpperCase()])));
    }
    const point = timelinePoint(score, this.display.tasks, score.time);
    if (point) this.#points.push(point);
    if (part("progress").max > 1) part("progress").value = score.frame;
    if (!frame.jpeg && score.state !== "no_signal") return;
    part("scrub").max = this.frames.push(frame) - 1;
    if (this.frames.length % 30 === 1) this.goTo(this.place);
  }

  #addAttempt(attempt) {
    const item = make("li");
    const result = { attempt, item, pictures: {} };
    const label = `${this.results.push(result)}. ${this.display.titles[attempt.task]}: ${outcome(attempt)}`;
    item.append(make("span", { textContent: label }));
    for (const [textContent, time] of [["Start", attempt.start], ["Best", attempt.best_frame?.time], ["Chosen", attempt.chosen?.time]]) {
      const onclick = () => this.goTo(this.frames.findIndex(({ score }) => score.time >= time));
      if (time !== undefined) item.append(make("button", { textContent, onclick }));
    }
    part("attempts").append(item);
  }

  #label({ operator, date, simulated, frames_with_motion, frame_count }) {
    const motion = frames_with_motion ? `motion on ${Math.round((100 * frames_with_motion) / frame_count)}% of frames` : "no motion";
    write(part("clip-labels"), [operator && `Operator ${operator}`, date, motion].filter(Boolean).join(" · "));
    part("clip-simulated").hidden = !simulated;
  }

  #play(on) {
    clearTimeout(this.#playing);
    const [now, next] = [0, 1].map((ahead) => this.frames[this.place + ahead]);
    const step = () => {
      this.goTo(this.place + 1);
      this.#play(true);
    };
    this.#playing = on && next ? setTimeout(step, Math.min(1000 * (next.score.time - now.score.time), 1000)) : null;
    write(part("play"), this.#playing ? "Pause" : "Play");
  }

  #leave() {
    this.#clear();
    [part("live").hidden, part("review").hidden] = [false, true];
    part("open").focus();
  }

  #clear() {
    this.#upload?.abort();
    this.#upload = null;
    this.#play(false);
    [this.frames, this.results, this.#points] = [[], [], []];
    this.correcting.clear();
    this.display.reset({});
    part("scrub").max = 0;
    part("progress").removeAttribute("value");
    part("progress").max = 1;
    part("attempts").replaceChildren();
    for (const id of ["clip-name", "clip-labels", "place"]) write(part(id), "");
    for (const id of ["warning", "clip-simulated", "progress", "cancel-scoring"]) part(id).hidden = true;
  }
}
