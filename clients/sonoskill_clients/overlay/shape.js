// An ellipse or a segment over a picture, with handles to drag or to move by the arrow keys.

const KEYS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const DEGREE = Math.PI / 180;

const along = ({ cx, cy, angle }, length, turn) => [cx + length * Math.cos((angle + turn) * DEGREE), cy + length * Math.sin((angle + turn) * DEGREE)];
const reach = ({ cx, cy }, x, y) => Math.max(Math.hypot(x - cx, y - cy), 1);

/** For each handle: where it is, and what moving it there changes. */
const HANDLES = {
  ellipse: {
    Centre: [({ cx, cy }) => [cx, cy], (_, cx, cy) => ({ cx, cy })],
    "Long axis": [(e) => along(e, e.a, 0), (e, x, y) => ({ a: reach(e, x, y), angle: Math.atan2(y - e.cy, x - e.cx) / DEGREE })],
    "Short axis": [(e) => along(e, e.b, 90), (e, x, y) => ({ b: reach(e, x, y) })],
  },
  segment: {
    "First end": [({ x1, y1 }) => [x1, y1], (_, x1, y1) => ({ x1, y1 })],
    "Second end": [({ x2, y2 }) => [x2, y2], (_, x2, y2) => ({ x2, y2 })],
  },
};

function drawn(tag, attributes = {}, element = document.createElementNS("http://www.w3.org/2000/svg", tag)) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return element;
}

/** `shape` is in the frame's pixels. It is changed in place, and `onChange` is then called. */
export function editable(shape, [left, top, width, height], onChange) {
  const kind = "x1" in shape ? "segment" : "ellipse";
  const svg = drawn("svg", { class: "shape", viewBox: [left - 0.5, top - 0.5, width, height].join(" ") });
  const outline = drawn(kind === "segment" ? "line" : "ellipse");
  const handles = Object.entries(HANDLES[kind]).map(([name, [placeOf, moved]]) => {
    const handle = drawn("circle", { r: width / 70, tabindex: 0, role: "button", "aria-label": name });
    const move = (x, y) => {
      Object.assign(shape, moved(shape, x, y));
      redraw();
      onChange();
    };
    handle.onpointerdown = ({ pointerId }) => handle.setPointerCapture(pointerId);
    handle.onpointermove = ({ pointerId, clientX, clientY }) => {
      const { x, y } = new DOMPoint(clientX, clientY).matrixTransform(svg.getScreenCTM().inverse());
      if (handle.hasPointerCapture(pointerId)) move(x, y);
    };
    handle.onkeydown = (event) => {
      if (!(event.key in KEYS)) return;
      event.preventDefault();
      move(...placeOf(shape).map((value, axis) => value + KEYS[event.key][axis]));
    };
    return { handle, placeOf };
  });
  svg.append(outline, ...handles.map(({ handle }) => handle));
  redraw();
  return svg;

  function redraw() {
    const { cx, cy, a, b, angle } = shape;
    drawn(null, kind === "segment" ? shape : { cx, cy, rx: a, ry: b, transform: `rotate(${angle} ${cx} ${cy})` }, outline);
    for (const { handle, placeOf } of handles) {
      const [x, y] = placeOf(shape);
      drawn(null, { cx: x, cy: y }, handle);
    }
  }
}
