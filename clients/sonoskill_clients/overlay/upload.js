// From the files of one clip to the messages that the service makes of them.

import { request } from "./service.js";

const NOT_PICTURES = /^\.|^thumbs\.db$|\.(csv|json|txt|xml)$/i;
const isInfo = ({ name }) => name.toLowerCase() === "clip.json";

/** The files that were dropped, with those in any dropped folder. */
export async function droppedFiles({ items }) {
  async function within(entry) {
    if (entry.isFile) return [await new Promise((got, failed) => entry.file(got, failed))];
    const [reader, entries] = [entry.createReader(), []];
    for (let more; (more = await new Promise((got, failed) => reader.readEntries(got, failed))).length; ) {
      entries.push(...more);
    }
    return (await Promise.all(entries.map(within))).flat();
  }
  const given = [...items].filter(({ kind }) => kind === "file");
  const found = given.map((item) => (item.webkitGetAsEntry() ? within(item.webkitGetAsEntry()) : [item.getAsFile()]));
  return (await Promise.all(found)).flat();
}

/** Which of the files is what. Throws if they are not one clip. */
export function sorted(files) {
  const byName = new Intl.Collator("en", { numeric: true });
  const pictures = files.filter(({ name }) => !NOT_PICTURES.test(name)).sort((a, b) => byName.compare(a.name, b.name));
  const tables = files.filter(({ name }) => /\.csv$/i.test(name));
  const logs = tables.length === 1 ? tables : tables.filter(({ name }) => name.toLowerCase() === "sensors.csv");
  const infos = files.filter(isInfo);
  if (!pictures.length) throw new Error("add the video");
  if (logs.length > 1 || infos.length > 1) throw new Error("choose one clip at a time");
  if (pictures.length > 1 && !infos.length && pictures.some(({ name }) => !/frame/i.test(name))) {
    throw new Error("choose one clip at a time. Images are its frames only beside a clip.json");
  }
  return { pictures, motion: logs[0], info: infos[0] };
}

/** Yields { frameCount } and then each message, with any JPEG as a Blob. */
export async function* scored({ pictures, motion, info }, signal) {
  const body = new FormData();
  // A file's own name may be the patient's, so it is not sent.
  for (const file of pictures) body.append("video", file, "clip");
  if (motion) body.append("motion", motion, "clip");
  if (info) body.append("clip_json", info, "clip");
  const response = await request("v1/score?stream=true&previews=true", { method: "POST", body, signal });
  yield { frameCount: Number(response.headers.get("X-Frame-Count")) };
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let chunk; !(chunk = await reader.read()).done; ) {
    const lines = (rest + chunk.value).split("\n");
    rest = lines.pop();
    for (const line of lines) {
      signal.throwIfAborted();
      yield JSON.parse(line, (key, value) => (isJpeg(key, value) ? blobOf(value) : value));
    }
  }
}

const isJpeg = (key, value) => ["jpeg", "best", "chosen"].includes(key) && typeof value === "string";
const blobOf = (base64) => new Blob([Uint8Array.from(atob(base64), (letter) => letter.charCodeAt(0))], { type: "image/jpeg" });
