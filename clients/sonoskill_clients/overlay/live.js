// The live view. Its results are those of the room's scan record, and it keeps none of its own.

import { playTone } from "./controls.js";
import { Display } from "./display.js";
import { note, part, write } from "./dom.js";
import { get, request, roomPath, send } from "./service.js";
import { showSetUp } from "./setup.js";
import { Sheet } from "./sheet.js";
import { timelinePoint } from "./timeline.js";

const STALE_MS = 700;
const FORGET_MS = 10 * 60 * 1000;
const SPAN_S = 20;
const BEGINNINGS = {
  start: "The service has restarted, and the last scan is closed.",
  idle: "The last scan was cleared after a long time without a live picture.",
};

export class Live {
  room;
  #scan = null;
  #points = [];
  #recalled = null;
  #recalling = false;
  #timers = {};

  constructor() {
    const onDiscard = (place) => send(`${this.scanPath}/attempts/${place}`, { discarded: true }, "PATCH").catch(() => {});
    this.display = new Display(part("live").querySelector("main"), { onGood: playTone, onDiscard });
    this.display.goStale("Connecting…");
    this.sheet = new Sheet(this);
    part("notice").querySelector("button").onclick = () => (part("notice").hidden = true);
  }

  get scanPath() {
    return `${roomPath(this.room)}/scan`;
  }

  take(message, jpeg) {
    if (message.type === "score") this.#score(message, jpeg);
    if (message.type === "status") this.#status(message);
    if (message.type === "error") note("problem", message.error);
  }

  lose(reason) {
    clearTimeout(this.#timers.stale);
    this.display.goStale(reason);
    this.display.showVerdict(null);
    this.#recalled = null;
    note("link", "Not connected", true);
    for (const id of ["imu", "scale", "latency", "recording"]) part(id).hidden = true;
  }

  #score(score, jpeg) {
    const now = performance.now() / 1000; // A source's clock may restart, and ours does not.
    const point = timelinePoint(score, this.display.tasks, now);
    if (point) this.#points.push(point);
    while (this.#points[0]?.time < now - SPAN_S) this.#points.shift();
    this.display.show(score, jpeg);
    this.display.showSkill({ points: this.#points, start: now - SPAN_S, end: now }, point);
    this.#after("stale", STALE_MS, () => this.display.goStale("No video from the scanner"));
  }

  #status(status) {
    const [last, { scan, titles, source }] = [this.#scan, status];
    this.#scan = scan;
    // Without the service, which clears an idle room, the page has to forget by itself.
    this.#after("forget", FORGET_MS, () => this.#forget());
    if (scan.id !== last?.id) {
      this.#forget(titles);
      const notice = last && BEGINNINGS[scan.began];
      part("notice").hidden = !notice;
      write(part("notice").firstElementChild, notice && `${notice}${last.recording ? " Recording has stopped." : ""}`);
    }
    if (this.display.root.dataset.stream === "stale") {
      this.display.goStale(source ? "No video from the scanner" : "Waiting for the scanner");
    }
    this.sheet.follow(status, scan.id === last?.id && scan.ended && !last.ended);
    write(part("end-scan"), scan.ended ? "Summary" : "End scan");
    showSetUp(status);
    this.#recall();
  }

  #forget(titles) {
    this.#points = [];
    this.#recalled = null;
    this.display.reset(titles);
    this.sheet.clear();
    if (!part("caliper-check").hidden) part("set-up-dialog").close(); // It holds a copy of a frame.
  }

  /** Fetch the record whenever it has changed, and never twice at once. */
  async #recall() {
    const scan = this.#scan;
    if (this.#recalling || this.#recalled === `${scan.id} ${scan.revision}`) return;
    this.#recalling = true;
    try {
      const record = await get(this.scanPath);
      const frozen = scan.held.find((place) => record.attempts[place]?.chosen);
      const [verdict, ...bests] = await Promise.all(
        [frozen, ...Object.values(record.best)].map((place) => this.#result(record, place)),
      );
      if (scan.id !== this.#scan.id) return;
      this.#recalled = `${scan.id} ${scan.revision}`;
      this.display.showResults((task) => bests.find(({ attempt }) => attempt.task === task));
      this.display.showVerdict(verdict);
    } catch {
      return; // The next status tries again.
    } finally {
      this.#recalling = false;
    }
    this.#recall();
  }

  async #result(record, place) {
    const attempt = record.attempts[place];
    if (!attempt) return null;
    const picture = (kind) => request(`${this.scanPath}/attempts/${place}/${kind}.jpg`).then((got) => got.blob(), () => null);
    const [best, chosen] = await Promise.all([attempt.best_frame && picture("best"), attempt.chosen && picture("chosen")]);
    return { attempt, place, pictures: { best, chosen }, disagrees: record.biometry.disagreeing.includes(attempt.task) };
  }

  #after(name, delayMs, action) {
    clearTimeout(this.#timers[name]);
    this.#timers[name] = setTimeout(action, delayMs);
  }
}
