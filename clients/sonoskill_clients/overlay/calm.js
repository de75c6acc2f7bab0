// A value that changes only when most of the recent ones disagree with it, so that it cannot flicker.

export class Calm {
  constructor(frames, value) {
    Object.assign(this, { frames, value, recent: [] });
  }

  push(value, atOnce) {
    this.recent = atOnce ? [value] : [...this.recent, value].slice(-this.frames);
    const count = (wanted) => this.recent.filter((seen) => seen === wanted).length;
    const commonest = this.recent.reduce((best, seen) => (count(seen) > count(best) ? seen : best));
    const outvoted = this.recent.length === this.frames && count(this.value) <= 0.2 * this.frames;
    if (atOnce || outvoted || count(commonest) >= 0.7 * this.frames) this.value = commonest;
    return this.value;
  }
}
