// Shows a chart's reading, which is a title, rows of [label, value, fill], and maybe a hint and the keys that work.
/* global html, swatch, note */
/* exported showTooltip, hideTooltip, announce */

const tooltip = document.querySelector('#tooltip');

// Beside this point of the window.
function showTooltip({title, rows, hint, keys}, x, y) {
  const GAP = 14;
  tooltip.replaceChildren(html('strong', {}, title),
      ...rows.map(([label, value, fill]) => html('div', {}, html('span', {}, swatch(fill), label), html('span', {}, value))),
      ...[hint, keys].filter(Boolean).map(note));
  tooltip.hidden = false;
  tooltip.style.left = '0';
  const {offsetWidth: width, offsetHeight: height} = tooltip;
  const fitsRight = x + GAP + width < document.documentElement.clientWidth;
  tooltip.style.left = `${window.scrollX + Math.max(4, fitsRight ? x + GAP : x - GAP - width)}px`;
  tooltip.style.top = `${window.scrollY + Math.max(4, Math.min(y + GAP, window.innerHeight - height - 8))}px`;
}

function hideTooltip() {
  tooltip.hidden = true;
}

// For a screen reader.
function announce({title, rows}) {
  document.querySelector('#reading').textContent = [title, ...rows.map(([label, value]) => `${label}: ${value}`)].join('. ');
}

window.addEventListener('wheel', hideTooltip, {passive: true});
window.addEventListener('resize', hideTooltip);
