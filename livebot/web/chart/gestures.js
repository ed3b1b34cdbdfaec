// Turns the mouse, fingers and keys into moves of a timeline.

const TAP_PIXELS = 6; // a press that strays further is a drag
const CLOSEST_PINCH = 20;

export function listenForGestures(canvas, timeline, { plotWidth, onMove, onTap }) {
  const pressed = new Map(); // each pointer's last x
  let strayed = 0;

  const on = (name, handle) => canvas.addEventListener(name, handle, { passive: false });
  const point = (x) => timeline.point(timeline.timeAt(x / plotWidth()));
  const keys = {
    ArrowLeft: () => timeline.pan(-0.2),
    ArrowRight: () => timeline.pan(0.2),
    "+": () => timeline.zoom(0.5, 0.5),
    "=": () => timeline.zoom(0.5, 0.5),
    "-": () => timeline.zoom(2, 0.5),
    Home: () => timeline.show(),
    Escape: () => timeline.point(null),
  };

  function drag(pointerId, x) {
    const before = pressed.get(pointerId);
    const other = [...pressed].find(([id]) => id !== pointerId)?.[1];
    const gap = (from) => Math.max(Math.abs(from - other), CLOSEST_PINCH);
    if (other === undefined) timeline.pan((before - x) / plotWidth());
    else timeline.zoom(gap(before) / gap(x), other / plotWidth());
    strayed += Math.abs(before - x);
    pressed.set(pointerId, x);
    onMove();
  }

  canvas.tabIndex = 0;
  on("keydown", (event) => {
    if (!Object.hasOwn(keys, event.key) || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    keys[event.key]();
    onMove();
  });
  on("wheel", (event) => {
    // Until the chart is clicked, the wheel scrolls the page.
    if (document.activeElement !== canvas && !event.ctrlKey) return;
    event.preventDefault();
    if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) timeline.pan(event.deltaX / plotWidth());
    else timeline.zoom(Math.exp(event.deltaY * (event.deltaMode ? 0.1 : 0.004)), event.offsetX / plotWidth());
    onMove();
  });
  on("dblclick", () => timeline.show());
  on("pointerdown", ({ pointerId, offsetX, button }) => {
    if (button !== 0) return;
    canvas.setPointerCapture(pointerId);
    strayed = pressed.size ? Infinity : 0;
    pressed.set(pointerId, offsetX);
    point(offsetX);
  });
  on("pointermove", ({ pointerId, offsetX }) => {
    if (pressed.has(pointerId)) drag(pointerId, offsetX);
    point(offsetX);
  });
  on("pointerup", ({ pointerId, offsetX, offsetY }) => {
    if (pressed.delete(pointerId) && strayed < TAP_PIXELS) onTap(offsetX, offsetY);
  });
  on("pointercancel", ({ pointerId }) => {
    pressed.delete(pointerId);
    timeline.point(null);
  });
  // A finger leaves as soon as it lifts, and its readout must stay to be read.
  on("pointerleave", ({ pointerType }) => pointerType === "mouse" && timeline.point(null));
}
