// What a room's status says of its equipment: in the header, the footer and the set-up dialog.

import { note, part, write } from "./dom.js";

const SLOW_SHARE = 0.8;
const USUAL_HZ = 30;

export function showSetUp({ room, simulated, latency_ms, imu, video, scale, scan }) {
  part("simulated").hidden = !simulated;
  part("recording").hidden = !scan.recording;
  part("recordable").hidden = !scan.can_record;
  note("problem", scan.problem);
  note("operator", scan.operator && `Operator ${scan.operator}`);
  note("link", `Connected to room ${room}`);
  note("latency", latency_ms !== null && `Latency ${Math.ceil(latency_ms)} ms`, latency_ms > 100);

  const battery = imu?.battery_percent ?? null;
  const charge = battery === null ? "" : `, battery ${Math.round(battery)}%`;
  const motion = imu?.rate_hz ? `IMU ${imu.rate_hz} Hz${charge}` : "No IMU: video only";
  note("imu", motion, battery !== null && (battery < 15 || !imu.rate_hz));
  write(part("imu-state"), motion);

  const isSlow = video?.rate_hz < SLOW_SHARE * USUAL_HZ;
  const claim = video?.claimed ? `. The grabber claims ${video.claimed}` : "";
  note("video-state", video?.screen ? `${video.screen.join("x")}, really ${video.rate_hz} Hz${claim}` : "None", isSlow);
  write(part("lost-state"), String(video?.dropped ?? "–"));

  write(part("check-state"), scale.summary);
  note("scale", scale.warning, true);
}
