// How results are put to a sonographer.

export const VERDICTS = { absent: "Not in view", adjust: "Adjust", good: "Measure", unknown: "No data" };
export const GUIDES = { keep_going: "Keep going", go_back: "Go back" };
const HINTS = {
  split_screen: "Leave split screen",
  doppler: "Switch Doppler off",
  too_small: "Too small: zoom in",
  too_steep: "Too steep: level the bone",
  cut_off: "Outline cut off",
  shadowed: "Outline in shadow",
  too_fast: "Moving too fast",
  off_plane: "Off plane",
};
const SIDES = { crown: "Too near the crown", base: "Too near the skull base" };

export const reason = ({ hint, side }) => (hint === "off_plane" && SIDES[side]) || HINTS[hint];
export const percent = (share) => (share === null || share === undefined ? "–" : `${Math.round(100 * share)}%`);

export function size(found) {
  const millimetres = found?.circumference_mm ?? found?.length_mm;
  return millimetres ? `${millimetres.toFixed(1)} mm` : "";
}

export function outcome({ reached, measurement, score }) {
  return `${size(measurement) || (reached || measurement ? "Plane reached" : "Plane not reached")}, score ${score.toFixed(2)}`;
}

export function interval({ measurement }) {
  const range = measurement?.interval_mm?.map((end) => end.toFixed(1)).join(" to ");
  return range ? `The true size is ${range} mm, 19 times in 20.` : "";
}
