// Both skill scores along time, as in Figure 2 of Wang et al.

import { colour } from "./dom.js";

const GAP_S = 0.6;

/**
 * `points` are { time, task, positive, pos, acc }, drawn from `start` to `end`. A clip's timeline
 * also has its `attempts`, and a `cursor` at the frame on show.
 */
export function drawTimeline(canvas, timeline) {
  const { points = [], start = 0, end = 1, attempts = [], cursor = null } = timeline ?? {};
  const width = (canvas.width = canvas.clientWidth * devicePixelRatio);
  const height = (canvas.height = canvas.clientHeight * devicePixelRatio);
  const rem = parseFloat(getComputedStyle(document.body).fontSize) * devicePixelRatio;
  const [left, top, bottom] = [3 * rem, 0.6 * rem, height - 0.6 * rem];
  const x = (time) => left + ((time - start) / (end - start || 1)) * (width - left - 2);
  const y = (value) => bottom - value * (bottom - top);
  const pen = canvas.getContext("2d");

  pen.font = `${0.86 * rem}px system-ui, sans-serif`;
  pen.textAlign = "right";
  pen.textBaseline = "middle";
  for (const value of [0, 0.5, 1]) {
    pen.fillStyle = colour("line");
    pen.fillRect(left, y(value), width, 1);
    pen.fillStyle = colour("dim");
    pen.fillText(`${100 * value}%`, left - 0.4 * rem, y(value));
  }
  pen.textAlign = "left";
  attempts.forEach((attempt, place) => {
    pen.fillStyle = `${colour("dim")}28`;
    pen.fillRect(x(attempt.start), top, x(attempt.end) - x(attempt.start), bottom - top);
    pen.fillStyle = colour("text");
    pen.fillText(`${place + 1} ${attempt.task.toUpperCase()}`, x(attempt.start) + 3, y(0.5));
  });
  if (cursor !== null) pen.fillRect(x(cursor), 0, 2, height);

  const shown = points.filter(({ time }) => time >= start);
  const joins = (a, b) => a && a.task === b.task && b.time - a.time < GAP_S;
  pen.beginPath();
  shown.forEach((point, index) => {
    const last = shown[index - 1];
    if (!point.positive || !joins(last, point)) return;
    pen.rect(x(last.time), top, x(point.time) - x(last.time) + 1, bottom - top);
  });
  pen.fillStyle = `${colour("good")}28`;
  pen.fill();

  pen.lineWidth = 0.16 * rem;
  pen.lineJoin = "round";
  for (const [score, dashes] of [["pos", []], ["acc", [0.5 * rem, 0.3 * rem]]]) {
    pen.beginPath();
    shown.forEach((point, index) => {
      const last = shown[index - 1];
      if (point[score] === null) return;
      pen[joins(last, point) && last[score] !== null ? "lineTo" : "moveTo"](x(point.time), y(point[score]));
    });
    pen.strokeStyle = colour(score);
    pen.setLineDash(dashes);
    pen.stroke();
  }
}

/** A score's point on the timeline: that of the task being attempted, or null between attempts. */
export function timelinePoint(score, tasks, time) {
  const attempted = tasks.filter((task) => score[task].skill.pos !== null);
  const task = attempted.find((name) => score[name].positive || score[name].hint) ?? attempted[0];
  return task ? { time, task, positive: score[task].positive, ...score[task].skill } : null;
}
