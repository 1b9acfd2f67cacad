// What a chart or the tree says of the place that is pointed at, and the keys that zoom there.
/* global html, swatch, note, clamp */
/* exported showTooltip, hideTooltip, announce, zoomOfKey, zoomUnderPointer */

const tooltip = document.querySelector('#tooltip');
let scrollOfTooltip = 0;

// Along one axis: after the point if there is room, else before it, and in any case inside the window.
function placeBeside(point, length, room) {
  const [GAP, MARGIN] = [14, 4];
  return clamp(point + GAP + length + MARGIN <= room ? point + GAP : point - GAP - length, MARGIN, room - length - MARGIN);
}

// A reading is a title, rows of [label, value, fill], and maybe a hint and the keys that work. `x` and `y` are in the window.
function showTooltip({title, rows, hint, keys}, x, y) {
  tooltip.replaceChildren(html('strong', {}, title),
      ...rows.map(([label, value, fill]) => html('div', {}, html('span', {}, swatch(fill), label), html('span', {}, value))),
      ...[hint, keys].filter(Boolean).map(note));
  tooltip.hidden = false;
  const {clientWidth, clientHeight} = document.documentElement;
  tooltip.style.left = `${placeBeside(x, tooltip.offsetWidth, clientWidth)}px`;
  tooltip.style.top = `${placeBeside(y, tooltip.offsetHeight, clientHeight)}px`;
  scrollOfTooltip = window.scrollY;
}

function hideTooltip() {
  tooltip.hidden = true;
}

// For a screen reader.
function announce({title, rows}) {
  document.querySelector('#reading').textContent = [title, ...rows.map(([label, value]) => `${label}: ${value}`)].join('. ');
}

// The event comes late, so it may be for a scroll that brought the tooltip's own chart into view.
window.addEventListener('scroll', () => window.scrollY === scrollOfTooltip || hideTooltip());
window.addEventListener('resize', hideTooltip);

// With Shift or without, since keyboards differ in which they need.
const ZOOM_KEYS = new Map([['+', 'in'], ['=', 'in'], ['-', 'out'], ['_', 'out'], ['−', 'out'], ['0', 'reset'], ['Escape', 'reset']]);
let zoomAtPointer = null;

// Nothing for any other key, or for the browser's own zoom.
function zoomOfKey(event) {
  return event.ctrlKey || event.metaKey || event.altKey ? undefined : ZOOM_KEYS.get(event.key);
}

// The next key goes to `onKey` if it zooms, wherever the focus is. Null says that the pointer has left.
function zoomUnderPointer(onKey) {
  zoomAtPointer = onKey;
}

document.addEventListener('keydown', (event) => {
  if (event.key === 'Shift') return;
  const onKey = zoomAtPointer;
  zoomAtPointer = null;
  if (!onKey || !zoomOfKey(event) || event.target.matches('input')) return;
  event.stopPropagation();
  onKey(event);
}, {capture: true});
