// A canvas that shows a frame together with that same frame's outlines.

import { colour } from "./dom.js";

export class Picture {
  #canvas;
  #next = null;
  #busy = false;
  #clears = 0;

  constructor(canvas) {
    this.#canvas = canvas;
  }

  /** Draw when decoded. If frames come faster than that, only the newest waits. */
  async show(jpeg, crop, findings) {
    this.#next = { jpeg, crop, findings };
    if (this.#busy) return;
    this.#busy = true;
    while (this.#next) {
      const [frame, clears] = [this.#next, this.#clears];
      this.#next = null;
      const bitmap = await createImageBitmap(frame.jpeg).catch(() => null);
      if (bitmap && clears === this.#clears) this.#draw(bitmap, frame);
      bitmap?.close();
    }
    this.#busy = false;
  }

  clear() {
    this.#next = null;
    this.#clears += 1;
    this.#canvas.getContext("2d").clearRect(0, 0, this.#canvas.width, this.#canvas.height);
  }

  #draw(bitmap, { crop: [left, top, width, height], findings }) {
    const canvas = this.#canvas;
    if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
    const pen = canvas.getContext("2d");
    pen.drawImage(bitmap, 0, 0, width, height);
    const unit = width / 300;
    const at = (x, y) => [x - left + 0.5, y - top + 0.5];
    for (const { ellipse, segment, positive } of findings) {
      pen.strokeStyle = colour(positive ? "good" : "near");
      pen.lineWidth = positive ? 1.2 * unit : 0.8 * unit;
      pen.setLineDash(positive ? [] : [3 * unit, 3 * unit]);
      pen.beginPath();
      if (ellipse) pen.ellipse(...at(ellipse.cx, ellipse.cy), ellipse.a, ellipse.b, (ellipse.angle * Math.PI) / 180, 0, 2 * Math.PI);
      if (segment) {
        pen.moveTo(...at(segment.x1, segment.y1));
        pen.lineTo(...at(segment.x2, segment.y2));
      }
      pen.stroke();
    }
  }
}
