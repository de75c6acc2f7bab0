// The buttons and dialogs.

import { wireCheck } from "./check.js";
import { onSubmit, part, write } from "./dom.js";
import { get, hasToken, send, setToken } from "./service.js";

const isOn = (id) => part(id).getAttribute("aria-pressed") === "true";
let audio = null;

/** A button that this window remembers, so that another display can differ. */
function toggle(id, onChange) {
  const set = (on) => {
    part(id).setAttribute("aria-pressed", on);
    sessionStorage.setItem(id, on);
    onChange(on);
  };
  part(id).onclick = () => set(!isOn(id));
  set(JSON.parse(sessionStorage.getItem(id)) ?? isOn(id));
}

export function playTone() {
  if (!isOn("tone") || !isOn("feedback") || part("live").hidden) return;
  audio ??= new AudioContext();
  audio.resume();
  const note = new OscillatorNode(audio, { frequency: 880 });
  const volume = new GainNode(audio, { gain: 0.15 });
  volume.gain.setTargetAtTime(0, audio.currentTime, 0.07);
  note.connect(volume).connect(audio.destination);
  note.start();
  note.stop(audio.currentTime + 0.4);
}

/** Returns what is wrong, in words. */
export function askForToken() {
  const dialog = part("token-dialog");
  if (!dialog.open) dialog.showModal();
  if (hasToken()) write(dialog.querySelector("[role=alert]"), "Wrong token");
  return hasToken() ? "Wrong token" : "This service needs its token";
}

export function wireControls(live, review) {
  toggle("feedback", (on) => {
    document.body.dataset.feedback = on ? "on" : "off";
    live.display.outlines = on;
  });
  toggle("tone", () => navigator.userActivation?.isActive && playTone());
  part("fullscreen").onclick = () =>
    document.fullscreenElement ? document.exitFullscreen() : document.documentElement.requestFullscreen();
  part("open").onclick = () => review.enter();
  part("end-scan").onclick = () => send(`${live.scanPath}/end`).then(() => live.sheet.showSummary(), () => {});
  for (const button of document.querySelectorAll("[data-closes]")) {
    button.onclick = () => button.closest("dialog").close();
  }
  onSubmit(part("token-dialog"), async ({ token }) => {
    setToken(token.value);
    if (await get("v1/rooms").then(() => false, ({ status }) => status === 401)) return "Wrong token";
    part("token-dialog").close();
  });
  wireNewScan(part("scan-dialog"), live);
  wireCheck(part("set-up-dialog"), live);
}

function wireNewScan(dialog, live) {
  const { operator, subject, age, record } = dialog.querySelector("form");
  part("new-scan").onclick = () => live.room && dialog.showModal();
  dialog.onclose = () => {
    subject.value = age.value = "";
    record.checked = false;
  };
  onSubmit(dialog, async () => {
    const who = { operator: operator.value, subject: subject.value };
    await send(live.scanPath, { ...who, gestational_age_weeks: age.value, record: record.checked });
    dialog.close();
  });
}
