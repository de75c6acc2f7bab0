// The room's check in the set-up dialog. The service decides, and this page shows its answer.

import { onSubmit, part, write } from "./dom.js";
import { roomPath, send } from "./service.js";
import { editable } from "./shape.js";

export function wireCheck(dialog, live) {
  const form = dialog.querySelector("form");
  const canvas = part("caliper-image").querySelector("canvas");
  let caliper = null;

  function clearCaliper() {
    caliper = null;
    canvas.width = 0;
    part("caliper-image").replaceChildren(canvas);
    showMode();
  }

  async function markCaliper({ jpeg, score: { crop } }) {
    const [left, top, width, height] = crop;
    const bitmap = await createImageBitmap(jpeg);
    Object.assign(canvas, { width, height }).getContext("2d").drawImage(bitmap, 0, 0, width, height);
    bitmap.close();
    write(part("check-result"), "");
    const y = top + height / 2;
    caliper = { x1: left + width / 3, y1: y, x2: left + (2 * width) / 3, y2: y };
    part("caliper-image").replaceChildren(canvas, editable(caliper, crop, () => {}));
    showMode();
  }

  function showMode() {
    part("caliper-check").hidden = form.distance.disabled = !caliper;
    part("hc-check").hidden = form.hc.disabled = Boolean(caliper);
    part("use-caliper").ariaPressed = Boolean(caliper);
  }

  part("set-up").onclick = () => live.room && dialog.showModal();
  part("use-caliper").onclick = () => (caliper || !live.display.shown ? clearCaliper() : markCaliper(live.display.shown));
  dialog.addEventListener("close", () => {
    clearCaliper();
    write(part("check-result"), "");
  });
  onSubmit(dialog, async ({ hc, distance }) => {
    write(part("check-result"), "");
    const request = caliper ? { caliper: { ...caliper, distance_mm: distance.valueAsNumber } } : { hc_mm: hc.valueAsNumber };
    const { message } = await send(`${roomPath(live.room)}/calibration`, request);
    write(part("check-result"), message);
    form.reset();
    clearCaliper();
  });
}
